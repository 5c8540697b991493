package paths

import (
	"os"
	"path/filepath"
	"strings"
)

// programs is where scripts/install-tree puts the programs, beneath its prefix.
const programs = "/libexec/hermes-supervisor"

// Install is the prefix of a copy that is installed on a host, such as /usr/local.
type Install string

// FindInstall returns the install that this program is part of. In the image there is none.
func FindInstall() (Install, bool) {
	self, _ := os.Executable() // If this fails, the suffix does not match.
	prefix, ok := strings.CutSuffix(filepath.Dir(self), programs)
	return Install(prefix), ok
}

// Config is the install's main configuration file.
func (i Install) Config() string {
	if i == "/usr" {
		i = ""
	}
	return string(i) + "/etc/hermes/supervisor.yaml"
}

// Commands is a folder that holds `hermes` and `hermesctl`, and nothing else.
func (i Install) Commands() string { return string(i) + programs + "/bin" }
