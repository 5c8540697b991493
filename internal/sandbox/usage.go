package sandbox

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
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

// Limited is implemented by a Conn whose backend applies limits and is no Meter.
type Limited interface {
	// Limits has only the limits set.
	Limits() Usage
}

const (
	// measuresAtOnce is high because most of a measurement is waiting for the next sample.
	measuresAtOnce = 32
	// askTimeout bounds the wait for all the sandboxes that measure themselves.
	askTimeout = 4 * time.Second
)

// Measure sets the Usage of each of this install's sandboxes that the backend can measure.
func Measure(ctx context.Context, s settings.Settings, backend Backend, boxes []Sandbox, rate bool) {
	if meter, ok := backend.(Meter); ok {
		measureEach(boxes, func(box Sandbox) (Usage, error) { return meter.Measure(ctx, s, box, rate) })
	}
}

func measureEach(boxes []Sandbox, measure func(Sandbox) (Usage, error)) {
	var group errgroup.Group
	group.SetLimit(measuresAtOnce)
	for i, box := range boxes {
		if box.Foreign {
			continue
		}
		group.Go(func() error {
			if usage, err := measure(box); err == nil {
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
	if _, measures := backend.(Meter); measures {
		Measure(ctx, s, backend, list, true)
	} else {
		asking, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		measureEach(list, func(box Sandbox) (Usage, error) { return p.askUsage(asking, s, box) })
	}
	return append(append([]Sandbox{}, list...), p.listFormer(ctx, s, all)...), coded(err)
}

// askUsage has a running sandbox measure itself. Its limits are the backend's word.
func (p *Pool) askUsage(ctx context.Context, s settings.Settings, box Sandbox) (usage Usage, err error) {
	var conn Conn
	var told wire.Usage
	if s.Cwd = settings.Workspace; box.State == StateRunning {
		_, err = p.do(ctx, operation{
			task: box.Task, purpose: ForWatch, request: wire.Request{Op: wire.OpUsage},
			complete: func(_ context.Context, l *link, request *wire.Request) error {
				conn, request.Path = l.conn, wire.Exact(l.conn.Workdir(s))
				return nil
			},
			entry: collect(func(entry wire.Usage) { told = entry }),
		})
	}
	if err != nil || conn == nil || conn.ContainerID() != box.ContainerID {
		return usage, cmp.Or(err, Errorf(CodeNoSandbox, "the sandbox is stopped, or is that of another profile or process"))
	}
	if limited, ok := conn.(Limited); ok {
		usage = limited.Limits()
	}
	usage.CPU, usage.CPUSeconds, usage.Memory = max(told.CPU, 0), max(told.CPUSeconds, 0), max(told.Memory, 0)
	usage.Processes, usage.Disk, usage.DiskPartial = max(told.Threads, 0), max(told.Disk, 0), told.DiskPartial
	return usage, nil
}
