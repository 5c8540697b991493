package profileops

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/backend/driver"
)

// RemoveAllSandboxes removes this install's sandboxes on every engine that a profile names, those
// of profiles that are gone too. Their workspaces stay. It returns what it removed, or would.
func (o *Ops) RemoveAllSandboxes(ctx context.Context, dryRun bool) ([]sandbox.Sandbox, error) {
	names, _, err := o.volume.List()
	if err != nil {
		return nil, err
	}
	removed, asked := []sandbox.Sandbox{}, map[string]bool{}
	for _, name := range names {
		p := o.volume.At(name)
		for _, kind := range backend.Kinds() {
			boxes, failure := o.ownSandboxes(ctx, kind, p, asked)
			if failure == nil && !dryRun {
				boxes, failure = o.removeEach(ctx, kind, p, boxes)
			}
			if removed = append(removed, boxes...); failure != nil {
				err = errors.Join(err, fmt.Errorf("sandboxes may be left on the %s backend of %s: %w", kind.Name, p.Name, failure))
			}
		}
	}
	return removed, err
}

// ownSandboxes lists what this install has on a profile's engine, unless that engine has been asked.
func (o *Ops) ownSandboxes(ctx context.Context, kind driver.Kind, p profiles.Profile, asked map[string]bool) ([]sandbox.Sandbox, error) {
	d, s := backend.New(kind, o.owner(p)), readable(p)
	defer d.Close(ctx)
	engine := kind.Name + " " + d.Engine(s)
	if _, shared := d.(driver.SharedEngine); shared && asked[engine] || sandbox.IsUnused(d) {
		return nil, nil
	}
	asked[engine] = true
	boxes, err := d.List(ctx, s, true)
	if s.Backend != kind.Name && !s.Partial() && errors.Is(err, fs.ErrNotExist) {
		asked[engine] = false
		return nil, nil // The profile uses another backend, and this one's engine is not on the machine.
	}
	return slices.DeleteFunc(boxes, func(box sandbox.Sandbox) bool { return box.Foreign }), err
}

// removeEach removes sandboxes through the engine of the profile that listed them.
func (o *Ops) removeEach(ctx context.Context, kind driver.Kind, lister profiles.Profile, boxes []sandbox.Sandbox) (removed []sandbox.Sandbox, err error) {
	failures := map[string]error{}
	for _, box := range boxes {
		if _, tried := failures[box.Profile]; !tried {
			d := backend.New(kind, o.owner(profiles.Profile{Name: box.Profile, Home: lister.Home}))
			failures[box.Profile] = d.RemoveProfile(ctx, readable(lister), driver.Removal{})
			_ = d.Close(ctx) // It made nothing.
			err = errors.Join(err, failures[box.Profile])
		}
		if failures[box.Profile] == nil {
			removed = append(removed, box)
		}
	}
	return removed, err
}
