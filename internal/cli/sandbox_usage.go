package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"hermes-supervisor/internal/admin/metrics"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sys/paths"
)

// usageCells returns a sandbox's CPU, memory, processes and disk, each with its limit if it has one.
func usageCells(box sandbox.Sandbox) []string {
	u := box.Usage
	if u == nil {
		return slices.Repeat([]string{"-"}, 4)
	}
	size := func(bytes int64) string { return memorySize(uint64(bytes)) }
	cells := []string{
		withLimit(u.CPU, u.CPULimit, func(cores float64) string { return fmt.Sprintf("%.0f%%", 100*cores) }),
		withLimit(u.Memory, u.MemoryLimit, size),
		withLimit(u.Processes, u.ProcessLimit, func(n int64) string { return strconv.FormatInt(n, 10) }),
		withLimit(u.Disk, u.DiskLimit, size),
	}
	if u.DiskPartial {
		cells[3] = ">" + cells[3]
	}
	return cells
}

func withLimit[T int64 | float64](used, limit T, format func(T) string) string {
	if limit == 0 {
		return format(used)
	}
	return format(used) + "/" + format(limit)
}

// newCollector returns the metrics of the supervisor and of every profile's sandboxes.
func (s *session) newCollector() *metrics.Collector {
	collector := metrics.New(paths.FindRunDir())
	if volume, err := s.volume(); err == nil {
		var gauges backend.Gauges
		collector.Sandboxes = func(ctx context.Context, names []string) []sandbox.Sandbox {
			owners := make([]backend.Profile, len(names))
			for i, name := range names {
				owners[i] = sandboxOwner(volume, volume.At(name))
			}
			return gauges.Read(ctx, owners)
		}
	}
	return collector
}
