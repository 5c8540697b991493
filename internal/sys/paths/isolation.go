package paths

import (
	"path/filepath"
	"strconv"
	"strings"
)

// Isolation is root's folder of what every agent may read. It exists only while isolation is on.
func (r RunDir) Isolation() string { return filepath.Join(string(r), "isolation") }

// Layout is the file that says what agents are kept from.
func (r RunDir) Layout() string { return filepath.Join(r.Isolation(), "layout.json") }

// AgentHelper is a link to the program with which root runs a command as an agent.
func (r RunDir) AgentHelper() string { return filepath.Join(r.Isolation(), "as-agent") }

// AppHelper is AgentHelper for `hermes` commands. It exists only while there is an app.
func (r RunDir) AppHelper() string { return filepath.Join(r.Isolation(), "as-app") }

// Pins is root's folder with a folder for each profile, so that an agent can be shown its own alone.
func (r RunDir) Pins() string { return filepath.Join(string(r), "pins") }

// Agents is root's folder with a link for each agent's gid. The link's text is the agent's profile.
func (r RunDir) Agents() string { return filepath.Join(string(r), "agents") }

// AgentTemps holds the agents' temporary folders.
func (r RunDir) AgentTemps() string { return filepath.Join(string(r), "tmp") }

// AgentTemp is the temporary folder of the agent that has this gid.
func (r RunDir) AgentTemp(gid int) string { return filepath.Join(r.AgentTemps(), strconv.Itoa(gid)) }

// Within reports whether path is dir or lies beneath it. Both are clean and absolute.
func Within(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
