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

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/shellquote"
)

// maxNames is how many containers a finding lists.
const maxNames = 5

func (e *examiner) checkLeftovers(ctx context.Context) (fine string) {
	for _, kind := range backend.Kinds() {
		for _, group := range e.engines(ctx, kind) {
			if first := group[0]; first.diagnosis != nil {
				fine = "no sandbox is left over"
				e.checkOrphans(kind, first)
				e.checkForeign(kind, first.diagnosis.Foreign)
			}
			for _, p := range group {
				e.checkStrays(kind, p)
			}
		}
	}
	for _, p := range e.profiles {
		if p.diagnosis == nil || !p.usable || len(p.diagnosis.Abandoned) == 0 || e.isPaused(p) {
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

func (e *examiner) reap(ctx context.Context, p *profileInfo) (string, error) {
	d := e.open(p.Name, p)
	defer d.Close(ctx)
	reaped, err := d.Reap(ctx, p.settings, sandbox.ReapOptions{})
	return fmt.Sprintf("removed %s of %s", count(len(reaped), "abandoned sandbox", "abandoned sandboxes"), p.Name), err
}

// checkOrphans finds this install's sandboxes whose profile is gone, and which no gateway will reap.
func (e *examiner) checkOrphans(kind driver.Kind, asker *profileInfo) {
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
			if kind.RemovesByName {
				ids = append(ids, box.Name)
			} else {
				ids = append(ids, fmt.Sprintf("%.12s", box.ContainerID))
			}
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

func (e *examiner) checkForeign(kind driver.Kind, foreign []sandbox.Sandbox) {
	if len(foreign) > 0 {
		e.add(Finding{
			Level:   Note,
			Message: count(len(foreign), "sandbox on the engine is", "sandboxes on the engine are") + " not this install's, and so never used or reaped here: " + names(foreign),
			Fix:     e.command("sandbox list --all") + " shows them; remove with `" + kind.RemoveCommand + "` those that no other install uses",
		})
	}
}

func (e *examiner) checkStrays(kind driver.Kind, p *profileInfo) {
	if p.diagnosis == nil {
		return
	}
	for _, stray := range p.diagnosis.Strays {
		unpack := fmt.Sprintf("hermesctl -p %s sandbox exec -i --task %s -- tar -xf - -C %s", p.Name, shellquote.IfNeeded(stray.Sandbox.Task), settings.Workspace)
		e.addFor(p, Finding{
			Level: Warning, Message: fmt.Sprintf("Hermes Agent's own sandbox %s keeps its files in %s on the host, outside the volume", stray.Sandbox.Name, stray.Workspace),
			Fix: fmt.Sprintf("to bring them over, run on the host `sudo tar -cf - -C %s . | docker exec -i CONTAINER %s`, and then `%s %s`; the files of its /root are in ../home",
				shellquote.IfNeeded(stray.Workspace), unpack, kind.RemoveCommand, shellquote.IfNeeded(stray.Sandbox.Name)),
		})
	}
}

func names(boxes []sandbox.Sandbox) string {
	var names []string
	for _, box := range boxes[:min(len(boxes), maxNames)] {
		names = append(names, box.Name)
	}
	if more := len(boxes) - maxNames; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
