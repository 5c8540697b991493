package backend

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
)

// Gauges measures the sandboxes of many profiles again and again. It asks their engines, and so needs no
// sandbox server and keeps none from going idle. The zero value is ready for one caller at a time.
type Gauges struct{ drivers map[gaugeKey]driver.Driver }

type gaugeKey struct{ profile, backend string }

// Read returns the sandboxes of those profiles whose engines answer before ctx ends.
func (g *Gauges) Read(ctx context.Context, profiles []Profile) (all []sandbox.Sandbox) {
	unused := g.drivers
	g.drivers = map[gaugeKey]driver.Driver{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(32)
	for _, profile := range profiles {
		s, _ := settings.LoadPartly(profile.Home) // A mistake in a key stops no sandbox.
		kind, found := Find(s.Backend)
		if !found {
			continue
		}
		key := gaugeKey{profile.Name, kind.Name}
		d := unused[key]
		if delete(unused, key); d == nil {
			d = New(kind, profile)
		}
		g.drivers[key] = d
		if _, measures := d.(sandbox.Meter); !measures || sandbox.IsUnused(d) {
			continue
		}
		group.Go(func() error {
			boxes, err := d.List(ctx, s, false)
			sandbox.Measure(ctx, s, d, boxes, false)
			mu.Lock()
			defer mu.Unlock()
			all = append(all, boxes...)
			return err
		})
	}
	_ = group.Wait() // A profile's server reports its engine.
	for _, d := range slices.Collect(maps.Values(unused)) {
		_ = d.Close(ctx) // It made nothing.
	}
	return all
}
