package profileops

import (
	"context"
	"errors"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
)

// Summary is one line of the list of profiles.
type Summary struct {
	Name string `json:"name"`
	Home string `json:"home"`
	// State is that of the gateway's service, or "unknown" when no supervisor here runs it.
	State string `json:"state"`
	// Wanted is up or down. Without a supervisor it is what the files say.
	Wanted string `json:"wanted"`
	PID    int    `json:"pid"`
	Reason string `json:"reason"`

	ProfilePaused bool `json:"profile_paused"`
}

// Condition is State in the words that people are shown.
func (s Summary) Condition() string {
	if s.ProfilePaused && s.PID == 0 {
		return "paused"
	}
	return s.State
}

// Details is all that is shown of one profile. It holds no secret's value.
type Details struct {
	Summary
	Saved   profiles.State `json:"saved"`
	Logs    string         `json:"logs"`
	Backend string         `json:"backend"`
	Image   string         `json:"image"`
	// Workspaces maps each task to its folder.
	Workspaces map[string]string `json:"workspaces"`
	Secrets    []Secret          `json:"secrets"`
	Problems   []string          `json:"problems"`
}

// List returns every profile, default first.
func (o *Ops) List(ctx context.Context) ([]Summary, error) {
	names, _, err := o.volume.List()
	if err != nil {
		return nil, err
	}
	services := o.services(ctx)
	all := make([]Summary, len(names))
	for i, name := range names {
		all[i] = o.summarize(o.volume.At(name), services)
	}
	return all, nil
}

// Show describes a profile. A file that is broken is one of its problems, not an error.
func (o *Ops) Show(ctx context.Context, p profiles.Profile) Details {
	d := Details{Summary: o.summarize(p, o.services(ctx)), Logs: o.logsOf(p.Name), Workspaces: backend.Workspaces(readable(p)), Problems: []string{}}
	d.Saved, _ = p.ReadState() // Plan reports the error.
	if warning := p.Plan(false).Warning; warning != nil {
		d.Problems = append(d.Problems, warning.Error())
	}
	d.Secrets, _ = Secrets(p) // Load reports the error.
	s, err := settings.Load(p.Home)
	if err == nil {
		d.Backend, d.Image = s.Backend, s.Image
		d.Problems = append(d.Problems, s.Warnings...)
		err = backend.CheckUse(s)
	}
	if err != nil {
		d.Problems = append(d.Problems, err.Error())
	}
	return d
}

func (o *Ops) services(ctx context.Context) map[string]control.Service {
	status, err := o.supervisor.Status(ctx)
	if err != nil && !errors.Is(err, control.ErrDown) {
		o.warnf("%v", err)
	}
	if status.Standby != "" {
		o.warnf("this container runs no gateway: %s", status.Standby)
	}
	services := make(map[string]control.Service, len(status.Services))
	for _, service := range status.Services {
		services[service.Name] = service
	}
	return services
}

func (o *Ops) summarize(p profiles.Profile, services map[string]control.Service) Summary {
	if s, ok := services[paths.GatewayService(p.Name)]; ok {
		return Summary{Name: p.Name, Home: p.Home, State: s.State, Wanted: s.Wanted, PID: s.PID, Reason: s.Reason, ProfilePaused: s.ProfilePaused}
	}
	summary := Summary{Name: p.Name, Home: p.Home, State: "unknown", Wanted: "down", Reason: "no supervisor here runs it"}
	if summary.ProfilePaused = o.volume.Paused(p.Name); p.Plan(false).Start && !summary.ProfilePaused {
		summary.Wanted = "up"
	}
	return summary
}
