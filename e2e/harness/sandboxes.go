package harness

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// Sandbox is a sandbox container on the engine.
type Sandbox struct {
	ID, State, Install, Profile, Task string

	image, mounts string
}

// Sandboxes returns the sandboxes of this container's install, including stopped ones. It recognises the
// install by any sandbox that runs SandboxImage or mounts a part of the data volume.
func (c *Container) Sandboxes(t testing.TB) []Sandbox {
	t.Helper()
	all := allSandboxes(t)
	ours := make(map[string]bool)
	for _, s := range all {
		if s.image == c.SandboxImage || (c.Data != nil && strings.Contains(s.mounts, c.Data.Dir+"/")) {
			ours[s.Install] = true
		}
	}
	return slices.DeleteFunc(all, func(s Sandbox) bool { return !ours[s.Install] })
}

// PauseAttached pauses a sandbox only if its execs have been the same for a while, which means that none is
// starting. Pausing during the start of an exec deadlocks Docker 20.10, which then cannot resume, kill or
// remove the container.
func PauseAttached(t testing.TB, id string) (paused bool) {
	t.Helper()
	execs := func() []string {
		ids := strings.Fields(Docker(t, "container", "inspect", "--format", "{{range .ExecIDs}}{{.}} {{end}}", id).Stdout)
		slices.Sort(ids)
		return ids
	}
	before := execs()
	time.Sleep(500 * time.Millisecond)
	return slices.Equal(before, execs()) && Docker(t, "pause", id).Code == 0
}

func allSandboxes(t testing.TB) []Sandbox {
	t.Helper()
	const format = `{{.ID}}|{{.State}}|{{.Label "hermes-install"}}|{{.Label "hermes-profile"}}|{{.Label "hermes-task-id"}}|{{.Image}}|{{.Mounts}}`
	var all []Sandbox
	for line := range strings.Lines(Docker(t, "ps", "--all", "--no-trunc", "--filter", "label=hermes-install", "--format", format).OK()) {
		f := strings.SplitN(line, "|", 7)
		all = append(all, Sandbox{ID: f[0], State: f[1], Install: f[2], Profile: f[3], Task: f[4], image: f[5], mounts: f[6]})
	}
	return all
}

func (c *Container) removeSandboxes(t testing.TB) {
	for _, s := range c.Sandboxes(t) {
		removeContainer(t, s.ID)
	}
}
