package doctor

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/testutil/check"
)

func TestTheLargestSandboxesAreNamedFirst(t *testing.T) {
	volume := t.TempDir()
	write := func(path string, kilobytes int) string {
		data, path := make([]byte, kilobytes*1000), filepath.Join(volume, path)
		rand.Read(data)
		check.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check.Must(t, os.WriteFile(path, data, 0o644))
		return path
	}
	write("profiles/coder/sandboxes/docker/build/home/.cache/a", 2000)
	// Links add nothing, or this task would come first.
	small := write("sandboxes/docker/default/workspace/b", 1200)
	check.Must(t, os.Link(small, small+".again"))
	check.Must(t, os.Symlink(filepath.Join(volume, "profiles"), small+".link"))

	e := examiner{Options: Options{Volume: profiles.Volume(volume)}}
	want := regexp.MustCompile(`: task "build" of coder \(2[.\d]*MB\), task "default" of default \(1\.2\d*MB\)$`)
	if got := e.largestSandboxes(t.Context()); !want.MatchString(got) {
		t.Errorf("got %q", got)
	}
}
