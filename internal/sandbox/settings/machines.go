package settings

import (
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// The backends whose keys Hermes Agent writes whichever one is chosen. Each key starts with its backend's name.
const (
	SSHBackend       = "ssh"
	ApptainerBackend = "singularity"
)

// SSH holds that backend's keys as they were written. The backend judges them, and only when it is chosen.
type SSH struct{ Host, User, Port, Key string }

// BackendName returns the one name of a backend that has two.
func BackendName(typed string) string {
	if typed == "apptainer" {
		return ApptainerBackend
	}
	return typed
}

// idleKeys lists the keys that have no effect under the chosen backend, and so are no concern of isolation.
func (s *Settings) idleKeys() (names []string) {
	for _, name := range Keys() {
		if owner, _, _ := strings.Cut(name, "_"); (owner == SSHBackend || owner == ApptainerBackend) && owner != s.Backend {
			names = append(names, name)
		}
	}
	return names
}

// line is one line of text, which may be empty.
type line struct {
	to   *string
	kind string
}

func (f line) wants() string { return f.kind }
func (f line) get() any      { return *f.to }
func (f line) set(in input) bool {
	*f.to, _ = in.scalar()
	return (in.node == nil || in.node.Kind == yaml.ScalarNode) && !strings.ContainsFunc(*f.to, unicode.IsControl)
}

// portText is a line that is stored as a number, as the agent expects.
type portText struct{ line }

func (f portText) get() any {
	if port, err := strconv.Atoi(*f.to); err == nil {
		return port
	}
	return *f.to
}
