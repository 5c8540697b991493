//go:build e2e

package s6

import (
	"os"
	"regexp"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/e2e/harness"
)

// varying is what differs from run to run. Debian's s6 is older than the pgid in s6-svstat's line.
var varying = regexp.MustCompile(`pid \d+( pgid \d+)?|\d+ seconds`)

// Each script runs under Debian's s6 on this machine and under /init, and must print the same.
func TestSameAsS6(t *testing.T) {
	t.Parallel()
	prelude, err := os.ReadFile("testdata/prelude.sh")
	harness.Must(t, err)
	c := harness.Start(t, options(swapped(t, harness.DebianImage(t), "", nil)))
	for _, name := range []string{"control", "folders", "chain"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			body, err := os.ReadFile("testdata/" + name + ".sh")
			harness.Must(t, err)
			script := string(prelude) + string(body) + "echo complete\n"

			scan := t.TempDir()
			svscan := harness.Spawn(t, "s6-svscan", scan)
			defer svscan.Wait()
			defer svscan.Signal(syscall.SIGTERM)
			harness.Eventually(t, "s6-svscan", func() bool { return harness.Command(t, nil, "s6-svscanctl", "-a", scan).Code == 0 })
			want := harness.Command(t, nil, "env", "-i", "PATH=/usr/bin:/bin:/usr/lib/execline/bin", "bash", "-c", script, "-", scan, t.TempDir()).Says("complete")
			got := c.Exec(t, "env", "PATH=/command:/usr/bin:/bin", "bash", "-c", script, "-", "/run/service", "/srv/"+name)
			if diff := cmp.Diff(varying.ReplaceAllString(want.OK(), "N"), varying.ReplaceAllString(got.OK(), "N")); diff != "" {
				t.Errorf("-s6 +ours:\n%s\n%s", diff, got.Stderr)
			}
		})
	}
}
