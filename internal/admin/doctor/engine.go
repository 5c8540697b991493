package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
)

const (
	diagnosesAtOnce = 8
	// mostNames is how many containers a finding lists.
	mostNames = 5
)

// open returns the driver for the sandboxes of a profile name, on the engine that p uses. It must be closed.
func (e *exam) open(name string, p *patient) driver.Driver {
	kind, _ := backend.Find(p.settings.Backend) // Only a profile whose backend exists is in a group of engines.
	return backend.New(kind, backend.Profile{Volume: string(e.Volume), Name: name, Home: p.Home})
}

// engines groups the profiles that use a backend by the engine that they name.
func (e *exam) engines(ctx context.Context, kind driver.Kind) [][]*patient {
	byEngine := map[string][]*patient{}
	for _, p := range e.patients {
		if p.settings.Backend == kind.Name {
			d := e.open(p.Name, p)
			engine := d.Engine(p.settings)
			_ = d.Close(ctx) // It made nothing.
			byEngine[engine] = append(byEngine[engine], p)
		}
	}
	var groups [][]*patient
	for _, engine := range slices.Sorted(maps.Keys(byEngine)) {
		groups = append(groups, byEngine[engine])
	}
	return groups
}

func (e *exam) checkEngines(ctx context.Context, kind driver.Kind) string {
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
func (e *exam) diagnoseAll(ctx context.Context, group []*patient) []error {
	first := e.diagnose(ctx, group[0])
	failures := slices.Repeat([]error{first}, len(group))
	if sandbox.CodeOf(first) == sandbox.CodeNoEngine {
		return failures
	}
	var rest errgroup.Group
	rest.SetLimit(diagnosesAtOnce)
	for i := 1; i < len(group); i++ {
		rest.Go(func() error {
			failures[i] = e.diagnose(ctx, group[i])
			return nil
		})
	}
	_ = rest.Wait() // Each failure is kept by itself.
	return failures
}

func (e *exam) diagnose(ctx context.Context, p *patient) error {
	d := e.open(p.Name, p)
	defer d.Close(ctx)
	diagnosis, err := d.Diagnose(ctx, p.settings)
	if err == nil && diagnosis.Host != "" {
		p.diagnosis = &diagnosis
	}
	return err
}

func (e *exam) checkLimits(context.Context) (fine string) {
	for _, p := range e.patients {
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

func (e *exam) checkLeftovers(ctx context.Context) (fine string) {
	for _, kind := range backend.Kinds() {
		for _, group := range e.engines(ctx, kind) {
			if first := group[0]; first.diagnosis != nil {
				fine = "no sandbox is left over"
				e.checkOrphans(kind, first)
				e.checkForeign(kind, first.diagnosis.Foreign)
			}
		}
	}
	for _, p := range e.patients {
		if p.diagnosis == nil || !p.usable || len(p.diagnosis.Abandoned) == 0 {
			continue
		}
		f := Finding{
			Level: Note, Message: count(len(p.diagnosis.Abandoned), "sandbox is", "sandboxes are") + " abandoned: " + names(p.diagnosis.Abandoned),
			Fix: "run " + e.command("-p %s sandbox reap", p.Name) + "; the workspaces stay",
		}
		// Someone who has turned the reaper off wants to choose for themselves.
		if p.settings.OrphanReaper {
			f.Level, f.repair = Warning, func(ctx context.Context) (string, error) { return e.reap(ctx, p) }
		}
		e.addFor(p, f)
	}
	return fine
}

func (e *exam) reap(ctx context.Context, p *patient) (string, error) {
	d := e.open(p.Name, p)
	defer d.Close(ctx)
	reaped, err := d.Reap(ctx, p.settings, sandbox.ReapOptions{})
	return fmt.Sprintf("removed %s of %s", count(len(reaped), "abandoned sandbox", "abandoned sandboxes"), p.Name), err
}

// checkOrphans finds this install's sandboxes whose profile is gone, and which no gateway will reap.
func (e *exam) checkOrphans(kind driver.Kind, asker *patient) {
	orphans := map[string][]sandbox.Sandbox{}
	for _, box := range asker.diagnosis.Own {
		if _, err := os.Lstat(e.Volume.At(box.Profile).Home); errors.Is(err, fs.ErrNotExist) && box.Profile != profiles.Default {
			orphans[box.Profile] = append(orphans[box.Profile], box)
		}
	}
	for _, profile := range slices.Sorted(maps.Keys(orphans)) {
		boxes := orphans[profile]
		var ids []string
		for _, box := range boxes {
			ids = append(ids, fmt.Sprintf("%.12s", box.ContainerID))
		}
		f := Finding{
			Level: Warning, Message: fmt.Sprintf("the profile %s is gone, but has left %s: %s", profile, count(len(boxes), "sandbox", "sandboxes"), names(boxes)),
			Fix: "on the engine's host, run `" + kind.RemoveCommand + " " + strings.Join(ids, " ") + "`",
		}
		// One that runs may be in the middle of someone's work.
		if !slices.ContainsFunc(boxes, func(box sandbox.Sandbox) bool { return box.State != "exited" }) {
			f.repair = func(ctx context.Context) (string, error) {
				d := e.open(profile, asker)
				defer d.Close(ctx)
				return "removed what the profile " + profile + " had left: " + names(boxes), d.RemoveProfile(ctx, asker.settings, driver.Removal{})
			}
		}
		e.add(f)
	}
}

func (e *exam) checkForeign(kind driver.Kind, foreign []sandbox.Sandbox) {
	if len(foreign) > 0 {
		e.add(Finding{
			Level:   Note,
			Message: count(len(foreign), "sandbox on the engine is", "sandboxes on the engine are") + " not this install's, and so never used or reaped here: " + names(foreign),
			Fix:     e.command("sandbox list --all") + " shows them; remove with `" + kind.RemoveCommand + "` those that no other install uses",
		})
	}
}

func names(boxes []sandbox.Sandbox) string {
	var names []string
	for _, box := range boxes[:min(len(boxes), mostNames)] {
		names = append(names, box.Name)
	}
	if more := len(boxes) - mostNames; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
