package harness

import "testing"

// Clone commits the working tree to a new repository, tags it, and clones that by its URL.
func Clone(t testing.TB, version string) string {
	t.Helper()
	origin, dir := t.TempDir(), t.TempDir()
	git := func(args ...string) {
		t.Helper()
		Command(t, nil, "git", append([]string{"-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgSign=false"}, args...)...).OK()
	}
	git("init", "--bare", origin)
	git("--git-dir", origin, "-C", Root(), "--work-tree=.", "add", "--all")
	git("--git-dir", origin, "-C", Root(), "--work-tree=.", "commit", "-m", "Release")
	git("--git-dir", origin, "tag", version)
	git("clone", "file://"+origin, dir)
	return dir
}
