package calls

import (
	"cmp"
	"fmt"
	"strings"

	"hermes-supervisor/internal/cli/standin"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
)

// labels is what the agent's labels say of a container, on `run` and in the filters of `ps`.
type labels struct {
	profile, task string
	// proxied is set when the agent wants the container behind an egress proxy of its own.
	proxied bool
}

// add takes in one KEY=VALUE.
func (l *labels) add(label string) error {
	switch key, value, _ := strings.Cut(label, "="); key {
	case "hermes-agent":
	case "hermes-profile":
		l.profile = value
	case "hermes-task-id":
		l.task = value
	case "hermes-egress":
		l.proxied = value != "off"
	default:
		return standin.Unsupported(fmt.Sprintf("the label %.60q", key))
	}
	return nil
}

// resolve returns the profile and the sandbox that the labels mean. The agent has labels that name
// no profile, such as "custom", and those mean the caller's own.
func (d Docker) resolve(l labels) (p profiles.Profile, target standin.Target, err error) {
	if p, err = d.Volume.Get(l.profile); err != nil || l.profile == "" {
		p, err = d.Current()
	}
	task := cmp.Or(l.task, sandbox.DefaultTask)
	// Newer agents name a profile's own task so, and a label cannot hold the colon.
	if task == "profile:"+p.Name || task == "profile_"+p.Name {
		task = sandbox.DefaultTask
	}
	return p, standin.Target{Profile: p.Name, Task: task}, err
}
