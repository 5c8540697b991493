package sandboxd

import (
	"context"
	"os"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/proc"
	"hermes-supervisor/internal/sys/diskspace/blocks"
	"hermes-supervisor/internal/sys/procstat"
)

const (
	// cpuWindow is the least time between the two samples of CPU use. Files are counted meanwhile, for up to countTimeout.
	cpuWindow, countTimeout = 300 * time.Millisecond, time.Second
	ticksPerSecond          = 100
)

// measure is for a backend with no engine that could be asked.
func (s *server) measure(c *channel) (wire.Done, error) {
	counting, cancel := context.WithTimeout(c.left, countTimeout)
	defer cancel()
	s.disk.acquire()
	before, began := s.sumProcesses(), time.Now()
	workspace, workspacePartial := blocks.Count(counting, os.OpenRoot, string(c.request.Path))
	inHome, homePartial := blocks.Count(counting, os.OpenRoot, home())
	s.disk.release()

	time.Sleep(cpuWindow - time.Since(began))
	s.disk.acquire()
	usage := s.sumProcesses()
	s.disk.release()
	usage.CPU = max(usage.CPUSeconds-before.CPUSeconds, 0) / time.Since(began).Seconds()
	usage.Disk, usage.DiskPartial = workspace+inHome, workspacePartial || homePartial
	return wire.Done{}, wire.Send(c.out, wire.KindEntry, usage)
}

// sumProcesses goes by the whole container or, on a machine that others use too, by the server and its descendants.
func (s *server) sumProcesses() (sum wire.Usage) {
	members := proc.TreeOf(os.Getpid()).Members
	if s.at.contained {
		members = procstat.All
	}
	for _, p := range members() {
		sum.CPUSeconds += float64(p.OwnTicks+p.ChildTicks) / ticksPerSecond
		sum.Memory += p.Pages * int64(os.Getpagesize())
		sum.Threads += int64(p.Threads)
	}
	return sum
}
