package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/image"
)

// DebianImage is a local stand-in for Debian slim: bash and coreutils, but no ps, curl or python.
func DebianImage(t testing.TB) string {
	t.Helper()
	return StandIn(t, "debian")
}

// BusyboxImage is a local image with only busybox in it, and so no bash.
func BusyboxImage(t testing.TB) string {
	t.Helper()
	return StandIn(t, "busybox")
}

var standIns sync.Map // name → func() (tag string, err error)

// StandIn returns the tag of one of the images that scripts/stand-in makes.
func StandIn(t testing.TB, name string) string {
	t.Helper()
	once, _ := standIns.LoadOrStore(name, sync.OnceValues(func() (string, error) {
		cmd := exec.Command(filepath.Join(Root(), "scripts", "stand-in"), name)
		cmd.Stderr = os.Stderr
		tag, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("cannot make the stand-in image %s: %w", name, err)
		}
		return strings.TrimSpace(string(tag)), nil
	}))
	tag, err := once.(func() (string, error))()
	Must(t, err)
	return tag
}

// Build makes an image from a Dockerfile's text and the files that it copies.
func Build(t testing.TB, dockerfile string, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	WriteFile(t, filepath.Join(dir, "Dockerfile"), dockerfile)
	for name, text := range files {
		WriteFile(t, filepath.Join(dir, name), text)
	}
	return BuildFolder(t, dir)
}

// BuildFolder makes an image from a folder with a Dockerfile, with no network. Each build
// argument is NAME=VALUE.
func BuildFolder(t testing.TB, dir string, buildArgs ...string) string {
	t.Helper()
	tag := newTag(t)
	args := []string{"build", "--force-rm", "--network", "none", "--label", Label + "=" + tag, "--tag", tag}
	for _, arg := range buildArgs {
		args = append(args, "--build-arg", arg)
	}
	Docker(t, append(args, dir)...).OK()
	return tag
}

// newTag returns an unused tag, which is removed when the test ends. The layers beneath it stay,
// because another test's build may be using them.
func newTag(t testing.TB) string {
	tag := "hermes-e2e:" + Name()
	t.Cleanup(func() { _, _ = engine(t).ImageRemove(withTimeout(t), tag, image.RemoveOptions{}) }) // It may never have been made.
	return tag
}
