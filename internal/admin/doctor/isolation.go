package doctor

import (
	"context"
	"fmt"
	"slices"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/confine/landlock"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
)

// checkIsolation has the supervisor start Reach as each profile's agent.
func (e *examiner) checkIsolation(ctx context.Context) string {
	if e.status == nil {
		return ""
	}
	if !e.status.Isolation {
		if e.App || slices.ContainsFunc(e.status.Services, func(s control.Service) bool { _, is := paths.SandboxProfile(s.Name); return is }) {
			e.add(Finding{
				Level: Note, Message: "isolation is off: each agent can use the engine as the service user does, and read and write every profile",
				Fix: "set HERMES_ISOLATION=1 to confine them",
			})
		}
		return ""
	}
	names := []string{profiles.Default}
	for _, service := range e.status.Services {
		if service.Profile != "" && service.Profile != profiles.Default {
			names = append(names, service.Profile)
		}
	}
	for _, name := range names {
		reached, err := e.supervisor.Reach(ctx, name)
		if err != nil {
			f := explained(Broken, fmt.Errorf("the agent cannot start: %w", err), "read "+localWording().output+" for the cause")
			f.Profiles = []string{name}
			e.add(f)
		}
		for _, what := range reached {
			e.add(Finding{Level: Broken, Profiles: []string{name}, Message: "the agent can " + what, Fix: "close that, and restart the container; see docs/isolation.md"})
		}
	}
	abi, err := landlock.ABI()
	if err == nil && abi < landlock.SignalsABI {
		e.add(Finding{Level: Warning, Message: "on this kernel an agent can kill other agents and the sandbox servers", Fix: "use Linux 6.12 or later"})
	}
	if p, _ := policy.InForce(); p != nil && p.HomeSockets && abi < landlock.ConnectABI { // The trials have reported an unreadable policy.
		e.add(Finding{
			Level: Warning, Message: "on this kernel isolation.home_sockets lets an agent get out through a sandbox on this machine, to the engine and the other profiles",
			Fix: "use Linux 7.1 or later, run the sandboxes under gVisor or on another machine, or remove that key",
		})
	}
	return fmt.Sprintf("on, and tried as %s: none reached the engine or its keys, and no named one another profile, the volume's top, others' logs or the audit record",
		count(len(names), "agent", "agents"))
}
