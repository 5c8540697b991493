package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
)

const diagnosesAtOnce = 8

// open returns the driver for the sandboxes of a profile name, on the engine that p uses. It must be closed.
func (e *examiner) open(name string, p *profileInfo) driver.Driver {
	kind, _ := backend.Find(p.settings.Backend) // Only a profile whose backend exists is in a group of engines.
	return backend.New(kind, backend.Profile{Volume: string(e.Volume), Name: name, Home: p.Home})
}

// engines groups the profiles that use a backend by the engine that they name.
func (e *examiner) engines(ctx context.Context, kind driver.Kind) [][]*profileInfo {
	byEngine := map[string][]*profileInfo{}
	for _, p := range e.profiles {
		if p.settings.Backend == kind.Name {
			d := e.open(p.Name, p)
			engine := d.Engine(p.settings)
			_ = d.Close(ctx) // It made nothing.
			byEngine[engine] = append(byEngine[engine], p)
		}
	}
	var groups [][]*profileInfo
	for _, engine := range slices.Sorted(maps.Keys(byEngine)) {
		groups = append(groups, byEngine[engine])
	}
	return groups
}

func (e *examiner) checkEngines(ctx context.Context, kind driver.Kind) string {
	if e.unwritable {
		return ""
	}
	var hosts []string
	for _, group := range e.engines(ctx, kind) {
		for i, err := range e.diagnoseAll(ctx, group) {
			p := group[i]
			if err != nil {
				e.addFor(p, explained(e.sandboxFault(), err, "check that the engine works, on its own host"))
			}
			if p.diagnosis == nil {
				continue
			}
			if err := p.diagnosis.SettingsErr; err != nil && p.usable {
				e.addFor(p, e.wrongSetting(p, err))
			}
			if host := p.diagnosis.Host; !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	if len(hosts) == 0 {
		return ""
	}
	return "the engine answers at " + strings.Join(hosts, " and ")
}

// diagnoseAll asks for the first profile alone, so that a hung engine is waited for only once.
func (e *examiner) diagnoseAll(ctx context.Context, group []*profileInfo) []error {
	first := e.open(group[0].Name, group[0])
	defer first.Close(ctx)
	failure := group[0].keep(first.Diagnose(ctx, group[0].settings))
	failures := slices.Repeat([]error{failure}, len(group))
	if sandbox.CodeOf(failure) == sandbox.CodeNoEngine {
		return failures
	}
	var rest errgroup.Group
	rest.SetLimit(diagnosesAtOnce)
	for i := 1; i < len(group); i++ {
		rest.Go(func() error {
			failures[i] = group[i].keep(e.diagnose(ctx, group[i], first))
			return nil
		})
	}
	_ = rest.Wait() // Each failure is kept by itself.
	return failures
}

// diagnose reuses, if it can, what the driver of another profile has learned of their engine.
func (e *examiner) diagnose(ctx context.Context, p *profileInfo, first driver.Driver) (driver.Diagnosis, error) {
	if shared, ok := first.(driver.SharedEngine); ok {
		return shared.DiagnoseOther(ctx, backend.Profile{Volume: string(e.Volume), Name: p.Name, Home: p.Home}, p.settings)
	}
	d := e.open(p.Name, p)
	defer d.Close(ctx)
	return d.Diagnose(ctx, p.settings)
}

func (p *profileInfo) keep(diagnosis driver.Diagnosis, err error) error {
	if err == nil && diagnosis.Host != "" {
		p.diagnosis = &diagnosis
	}
	return err
}

func (e *examiner) checkLimits(context.Context) (fine string) {
	for _, p := range e.profiles {
		if p.diagnosis == nil || !p.usable {
			continue
		}
		fine = "the engine can apply every sandbox limit"
		for _, limit := range p.diagnosis.Unsupported {
			level := Warning
			if limit.Common && p.settings.Source(limit.Key) == settings.SourceDefault {
				level = Note // Most engines cannot, and nobody asked.
			}
			e.addFor(p, Finding{
				Level: level, Message: "the engine cannot apply terminal." + limit.Key + ", so sandboxes run without that limit",
				Fix: "the engine needs " + limit.Needs + "; to do without, run " + e.command("-p PROFILE config set terminal.%s 0", limit.Key),
			})
		}
	}
	return fine
}
