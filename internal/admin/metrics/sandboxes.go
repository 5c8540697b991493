package metrics

import (
	"cmp"
	"context"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sandbox"
)

// engineTimeout runs beside gatewayTimeout.
const engineTimeout = 4500 * time.Millisecond

// measureSandboxes returns one sandbox for each profile and task, so that no series appears twice.
func (c *Collector) measureSandboxes(ctx context.Context, services []control.Service) []sandbox.Sandbox {
	var profiles []string
	for _, service := range services {
		if service.Profile != "" {
			profiles = append(profiles, service.Profile)
		}
	}
	if c.Sandboxes == nil || len(profiles) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	order := func(a, b sandbox.Sandbox) int {
		return cmp.Or(cmp.Compare(a.Profile, b.Profile), cmp.Compare(a.Task, b.Task))
	}
	boxes := slices.SortedStableFunc(slices.Values(c.Sandboxes(ctx, profiles)), order)
	return slices.CompactFunc(boxes, func(a, b sandbox.Sandbox) bool { return order(a, b) == 0 })
}

func (p *page) sandbox(box sandbox.Sandbox) {
	of := []*dto.LabelPair{label("profile", box.Profile), label("task", box.Task)}
	p.gauge("sandbox_running", "1 while the sandbox runs.", truth(box.State == sandbox.StateRunning), of...)
	p.gauge("sandbox_sleeping", "1 while the sandbox is stopped for being idle, or by a pause.", truth(box.Sleeping), of...)
	u := box.Usage
	if u == nil {
		return
	}
	p.counter("sandbox_cpu_seconds_total", "CPU time since the sandbox started.", u.CPUSeconds, of...)
	p.gauge("sandbox_memory_bytes", "Memory that the sandbox uses.", float64(u.Memory), of...)
	p.gauge("sandbox_processes", "Processes and threads in the sandbox.", float64(u.Processes), of...)
	p.gauge("sandbox_disk_bytes", "Disk space of the sandbox's workspace, home and other files.", float64(u.Disk), of...)
	limit := func(name, help string, value float64) {
		if value > 0 {
			p.gauge(name, help, value, of...)
		}
	}
	limit("sandbox_cpu_limit_cores", "The sandbox's limit on CPU.", u.CPULimit)
	limit("sandbox_memory_limit_bytes", "The sandbox's limit on memory.", float64(u.MemoryLimit))
	limit("sandbox_process_limit", "The sandbox's limit on processes and threads.", float64(u.ProcessLimit))
	limit("sandbox_disk_limit_bytes", "The sandbox's limit on files outside its workspace and home.", float64(u.DiskLimit))
}
