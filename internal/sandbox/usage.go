package sandbox

import (
	"context"

	"golang.org/x/sync/errgroup"

	"hermes-supervisor/internal/sandbox/settings"
)

// Usage is what a sandbox uses, beside the limits that it really has. A limit of 0 is none.
type Usage struct {
	// CPU and CPULimit are in cores. CPUSeconds counts from the sandbox's start.
	CPU          float64 `json:"cpu"`
	CPULimit     float64 `json:"cpu_limit"`
	CPUSeconds   float64 `json:"cpu_seconds"`
	Memory       int64   `json:"memory_bytes"`
	MemoryLimit  int64   `json:"memory_limit_bytes"`
	Processes    int64   `json:"processes"`
	ProcessLimit int64   `json:"process_limit"`
	// Disk is its workspace, its home, and what it has written elsewhere. DiskLimit bounds only the last.
	Disk      int64 `json:"disk_bytes"`
	DiskLimit int64 `json:"disk_limit_bytes"`
	// DiskPartial is set when some files could not be counted.
	DiskPartial bool `json:"disk_partial,omitempty"`
}

// Meter is implemented by a Backend that can measure its sandboxes.
type Meter interface {
	// Measure starts no sandbox, and runs nothing in one. Usage.CPU may take a second sample, and so is set only with rate.
	Measure(ctx context.Context, s settings.Settings, box Sandbox, rate bool) (Usage, error)
}

// measuresAtOnce is high because most of a measurement is waiting for the engine's next sample.
const measuresAtOnce = 32

// Measure sets the Usage of each of this install's sandboxes that the backend can measure.
func Measure(ctx context.Context, s settings.Settings, backend Backend, boxes []Sandbox, rate bool) {
	meter, ok := backend.(Meter)
	if !ok {
		return
	}
	var group errgroup.Group
	group.SetLimit(measuresAtOnce)
	for i, box := range boxes {
		if box.Foreign {
			continue
		}
		group.Go(func() error {
			if usage, err := meter.Measure(ctx, s, box, rate); err == nil {
				boxes[i].Usage = &usage
			}
			return nil
		})
	}
	_ = group.Wait() // A sandbox that has just gone is listed without figures.
}

// Usage implements Service.
func (p *Pool) Usage(ctx context.Context, all bool) ([]Sandbox, error) {
	s, backend, err := p.load()
	if err != nil {
		return nil, err
	}
	list, err := backend.List(ctx, s, all)
	Measure(ctx, s, backend, list, true)
	return append(append([]Sandbox{}, list...), p.listFormer(ctx, s, all)...), coded(err)
}
