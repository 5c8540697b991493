package spec

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/wire"
)

// isFolderInSight reports whether an agent can name a folder of a mount. A lone file that root lists, such as a
// database's socket, is not the agent's to replace.
func (sp *Spec) isFolderInSight(m mount.Mount) bool {
	there := path.Clean(m.Source)
	return slices.ContainsFunc(sp.site.Paths.Mounts, func(ours Mount) bool {
		switch {
		case m.Type != mount.TypeBind:
			return ours.Volume != "" && ours.Volume == m.Source
		case ours.There == "":
			return false
		case hostpath.Within(ours.There, there):
			info, err := os.Stat(path.Join(ours.Here, strings.TrimPrefix(there, ours.There)))
			return err != nil || info.IsDir()
		}
		return hostpath.Within(there, ours.There)
	})
}

// sharedFlags returns the arguments that have sandboxd keep unix sockets out of the folders that agents can reach too.
func (sp *Spec) sharedFlags() (flags []string) {
	if slices.ContainsFunc([]string{"runsc", "gvisor", "kata"}, func(name string) bool { return strings.Contains(sp.host.Runtime, name) }) {
		return nil // No descriptor passes from one kernel to another.
	}
	if sp.host.Privileged {
		return nil // It has the whole host, and Landlock would only stop it from mounting.
	}
	for _, g := range sp.guarded {
		if g.shared {
			flags = append(flags, wire.SharedFlag+g.At)
		}
	}
	return flags
}

func sharedFlagsOf(config *container.Config) []string {
	return slices.DeleteFunc(slices.Clone(config.Cmd), func(arg string) bool { return !strings.HasPrefix(arg, wire.SharedFlag) })
}

// AllowsSharedSockets reports whether a container lacks the rules on sockets that a new one would get.
func (sp *Spec) AllowsSharedSockets(config *container.Config) bool {
	return len(sp.sharedFlags()) > 0 && len(sharedFlagsOf(config)) == 0
}

// Entry says how a container's sandboxd may be reached.
type Entry struct {
	// Attach is the command to exec for a stream.
	Attach []string
	// MayPass is false if a command could use a socket of the server's to change the server's network interfaces.
	MayPass bool
}

// EntryOf goes by a container as it is, since that may differ from the settings.
func EntryOf(config *container.Config, host *container.HostConfig) Entry {
	flags, program := sharedFlagsOf(config), sandbox.SandboxdPath
	if len(flags) > 0 && host.PidMode.IsPrivate() {
		program = wire.KeepsProgram
	}
	netAdmin := host.Privileged || slices.ContainsFunc(host.CapAdd, func(name string) bool {
		return strings.EqualFold(name, "ALL") || strings.HasSuffix(strings.ToUpper(name), "NET_ADMIN")
	})
	return Entry{Attach: append([]string{program, "attach"}, flags...), MayPass: !netAdmin}
}
