package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/diskspace"
)

// maxLargest is how many sandboxes a finding about the disk names.
const maxLargest = 3

// largestSandboxes names the tasks whose folders take most of the volume, as a line to add to a finding.
func (e *examiner) largestSandboxes(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, walkTimeout)
	defer cancel()
	type counted struct {
		bytes int64
		text  string
	}
	var all []counted
	names, _, _ := e.Volume.List() // The check of the profiles reports it.
	for _, name := range names {
		s, _ := settings.LoadPartly(e.Volume.At(name).Home) // So does the check of the settings.
		for task, workspace := range backend.Workspaces(s) {
			bytes, partial := diskspace.Used(ctx, filepath.Dir(workspace))
			size := diskspace.Size(uint64(bytes))
			if partial {
				size = "at least " + size
			}
			all = append(all, counted{bytes, fmt.Sprintf("task %q of %s (%s)", task, name, size)})
		}
	}
	slices.SortFunc(all, func(a, b counted) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.text, b.text)) })
	var largest []string
	for _, one := range all[:min(len(all), maxLargest)] {
		largest = append(largest, one.text)
	}
	if len(largest) == 0 {
		return ""
	}
	return "\nThe largest sandboxes: " + strings.Join(largest, ", ")
}

func (e *examiner) isPaused(p *profileInfo) bool {
	return p.service != nil && p.service.ProfilePaused || e.Volume.Paused(p.Name)
}

// checkPauses finds a pause that did not get as far as the sandboxes.
func (e *examiner) checkPauses(context.Context) string {
	var running []string
	for _, p := range e.profiles {
		if p.diagnosis == nil {
			continue
		}
		for _, box := range p.diagnosis.Own {
			if box.State == sandbox.StateRunning {
				running = append(running, box.Profile)
			}
		}
	}
	for _, p := range e.profiles {
		switch {
		case !e.isPaused(p):
		case slices.Contains(running, p.Name):
			e.addFor(p, Finding{Level: Warning, Message: p.Name + " is paused, but a sandbox of it still runs", Fix: "run " + e.command("profile pause %s", p.Name) + " again"})
		default:
			e.addFor(p, Finding{Level: Note, Message: p.Name + " is paused", Fix: "to let it work again, run " + e.command("profile resume %s", p.Name)})
		}
	}
	return ""
}
