package threads

import (
	"os"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestAStuckThreadIsReplacedOnlyFarFromTheLimit(t *testing.T) {
	dir, usual := t.TempDir(), cgroups
	cgroups = []string{dir}
	t.Cleanup(func() { cgroups = usual })
	ReserveWithinLimit(4)
	for _, c := range []struct {
		limit, used string
		want        bool
	}{{"max", "900", true}, {"100", "80", true}, {"100", "81", false}, {"100", "100", false}, {"100", "", false}} {
		check.Must(t, os.WriteFile(dir+"/pids.max", []byte(c.limit+"\n"), 0o644))
		check.Must(t, os.WriteFile(dir+"/pids.current", []byte(c.used+"\n"), 0o644))
		if got := Replace(); got != c.want {
			t.Errorf("with %q of %s in use: got %t", c.used, c.limit, got)
		}
	}
}
