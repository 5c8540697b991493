package history

import (
	"os"
	"path/filepath"

	"hermes-supervisor/internal/logs"
	"hermes-supervisor/internal/sys/paths"
)

// Supervisor is the name of the supervisor's own log.
const Supervisor = "supervisor"

// Source is one log: a file that is being written, and its archives.
type Source struct {
	Name string
	Path string
	// stamped is set for a log that the supervisor writes.
	stamped bool
}

// Folder is the log that the supervisor keeps in dir.
func Folder(name, dir string) Source {
	return Source{Name: name, Path: filepath.Join(dir, logs.Current), stamped: true}
}

// File is a log that a program writes itself, with archives named path.1, path.2 and so on.
func File(name, path string) Source { return Source{Name: name, Path: path} }

// Gateway is the log of a profile's gateway.
func Gateway(dataDir, profile string) Source {
	return Folder(paths.GatewayService(profile), paths.GatewayLogs(dataDir, profile))
}

// Service is the log of any service, a gateway included, or the Supervisor's.
// The caller makes sure that name is one path element.
func Service(dataDir, name string) Source {
	if name == Supervisor {
		return Folder(name, paths.SupervisorLogs(dataDir))
	}
	if profile, ok := paths.SandboxProfile(name); ok && filepath.IsLocal(profile) {
		return Folder(name, paths.SandboxLogs(dataDir, profile))
	}
	plain := Folder(name, paths.ServiceLogs(dataDir, name))
	if profile, ok := paths.GatewayProfile(name); ok && filepath.IsLocal(profile) && !plain.Exists() {
		return Gateway(dataDir, profile)
	}
	return plain
}

// Everything returns the supervisor's log and that of each gateway and service that has one.
func Everything(dataDir string) []Source {
	sources := []Source{Service(dataDir, Supervisor)}
	for _, profile := range folders(paths.GatewayLogs(dataDir, "")) {
		sources = append(sources, Gateway(dataDir, profile))
		if server := Service(dataDir, paths.SandboxService(profile)); server.Exists() {
			sources = append(sources, server)
		}
	}
	for _, name := range folders(paths.ServiceLogs(dataDir, "")) {
		sources = append(sources, Folder(name, paths.ServiceLogs(dataDir, name)))
	}
	return sources
}

func folders(dir string) (names []string) {
	for _, name := range namesIn(dir) {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.IsDir() {
			names = append(names, name)
		}
	}
	return names
}

// Exists reports whether the log has a file. It is also true if the check fails, so that the read reports the
// error.
func (s Source) Exists() bool {
	_, err := os.Stat(s.Path)
	return !os.IsNotExist(err) || len(s.chain().archives()) > 0
}

func (s Source) chain() chain {
	if s.stamped {
		return dated(s.Path)
	}
	return numbered(s.Path)
}
