package privilege

import (
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestAnEntryThatWasAwayAtFirstSightHasAnotherWriter(t *testing.T) {
	if os.Geteuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("it changes the owners of files, which takes root")
	}
	shared := t.TempDir()
	check.Must(t, os.Chown(shared, 0, 10000))
	check.Must(t, os.Chmod(shared, 0o775|os.ModeSticky))
	entry := filepath.Join(shared, "entry")
	seen := resolve(entry)
	check.Must(t, os.Mkdir(entry, 0o755))
	_, found := OtherWriter(entry)
	check.Equal(t, found, false)

	check.Must(t, os.Chown(entry, 10000, 10000))
	_, found = seen.otherWriter()
	check.Equal(t, found, true)
}
