// Package userns tells what kind of user namespace this process is in, and what confines it there.
// It serves the checks that run before an engine can be asked, or because it cannot.
package userns

import (
	"fmt"
	"os"
	"strings"
)

// Kind says who this process's root is on the host.
type Kind int

const (
	// Host means that ids are the host's own.
	Host Kind = iota
	// Rootless means that root is one ordinary user, who runs the engine.
	Rootless
	// Remapped means that root is the first of a range of spare ids, as under userns-remap.
	Remapped
)

// nobody is how an id shows that has no number in this namespace.
const nobody = 65534

// Confinement is what may deny a container the host's files, whatever their modes say.
type Confinement struct {
	Kind    Kind
	SELinux bool
}

// Current returns this process's confinement. Without /proc it finds none.
func Current() Confinement {
	uidMap, _ := os.ReadFile("/proc/self/uid_map")
	label, _ := os.ReadFile("/proc/self/attr/current")
	return parse(string(uidMap), string(label))
}

func parse(uidMap, label string) Confinement {
	c := Confinement{SELinux: strings.Contains(label, ":container_t:") || strings.Contains(label, ":container_init_t:")}
	for line := range strings.Lines(uidMap) {
		var inside, outside, count uint32
		switch _, err := fmt.Sscan(line, &inside, &outside, &count); {
		case err != nil || inside != 0 || outside == 0:
		case count == 1:
			c.Kind = Rootless
		default:
			c.Kind = Remapped
		}
	}
	return c
}

// Denial explains, as "cause; fix", why a mounted file with this owner is denied. It is empty if
// the confinement is not the cause.
func (c Confinement) Denial(owner uint32) string {
	switch {
	case c.Kind == Remapped && owner == nobody:
		return "the engine's userns-remap gives this container other ids than the host's; run it with --userns=host"
	case c.Kind == Rootless && owner == nobody:
		return "the engine is rootless, and this belongs to another user than the one who runs it; " +
			"mount a folder of that user's, and that engine's own socket ($XDG_RUNTIME_DIR/docker.sock)"
	case c.SELinux:
		return "SELinux confines this container; run it with --security-opt label=disable (for a folder, :z on its mount is enough)"
	}
	return ""
}
