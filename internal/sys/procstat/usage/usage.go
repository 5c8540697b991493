// Package usage measures the CPU time and memory of services, in one pass over /proc.
package usage

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/procstat"
)

// tick is the unit of the times in /proc, which Linux fixes for programs at a hundredth of a second.
const tick = 10 * time.Millisecond

// Usage is what all the processes of one service use.
type Usage struct {
	// CPU includes the children that they have waited for. It decreases when a process exits and no process
	// of the service waits for it.
	CPU time.Duration
	// Memory is the sum of their resident bytes, so a page that two of them share counts twice.
	Memory    uint64
	Processes int
}

// Sample is the usage of some services at one moment.
type Sample struct {
	At time.Time
	// ByPID is keyed by a service's main process. One with no process left is absent.
	ByPID map[int]Usage
}

// Read measures the services whose main processes these are; a pid of 0 is ignored. A process
// belongs to the service that leads its process group, else to the one that leads its session.
func Read(pids []int) (Sample, error) {
	sample := Sample{At: time.Now(), ByPID: make(map[int]Usage, len(pids))}
	leads := make(map[int]bool, len(pids))
	for _, pid := range pids {
		leads[pid] = pid > 0
	}
	err := eachProcess(func(p procstat.Stat) {
		leader := p.Group
		if !leads[leader] {
			leader = p.Session
		}
		if leads[leader] {
			sum := sample.ByPID[leader]
			sample.ByPID[leader] = Usage{
				CPU:       sum.CPU + cpu(p),
				Memory:    sum.Memory + uint64(p.Pages)*uint64(os.Getpagesize()),
				Processes: sum.Processes + 1,
			}
		}
	})
	return sample, err
}

// Cores is how many cores a service kept busy since an earlier sample: 0.5 is half of one.
// It is 0 for a service that either sample lacks.
func (s Sample) Cores(earlier Sample, pid int) float64 {
	before, known := earlier.ByPID[pid]
	used, passed := s.ByPID[pid].CPU-before.CPU, s.At.Sub(earlier.At)
	if !known || used <= 0 || passed <= 0 {
		return 0
	}
	return float64(used) / float64(passed)
}

// cpu returns a process's CPU time. It prefers the CPU clock to /proc's ticks, which are too coarse for two
// samples taken close together.
func cpu(p procstat.Stat) time.Duration {
	// This is how Linux numbers the clock that clock_getcpuclockid(3) returns.
	clock := int32(^p.PID<<3 | 2)
	own := time.Duration(p.OwnTicks) * tick
	var exact unix.Timespec
	if unix.ClockGettime(clock, &exact) == nil {
		own = time.Duration(exact.Nano())
	}
	return own + time.Duration(p.ChildTicks)*tick
}

func eachProcess(visit func(procstat.Stat)) error {
	proc, err := os.Open("/proc")
	if err != nil {
		return fmt.Errorf("cannot measure CPU and memory: %w", err)
	}
	defer proc.Close()
	names, err := proc.Readdirnames(-1)
	if err != nil {
		return fmt.Errorf("cannot measure CPU and memory: %w", err)
	}
	dir, buffer := int(proc.Fd()), make([]byte, 1024)
	for _, name := range names {
		if name[0] < '0' || name[0] > '9' {
			continue
		}
		if p, ok := procstat.Parse(readStat(dir, name, buffer)); ok {
			visit(p)
		}
	}
	return nil
}

// readStat returns nothing for a process that has ended, or that is hidden from us.
func readStat(dir int, pid string, buffer []byte) []byte {
	fd, err := unix.Openat(dir, pid+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, buffer)
	return buffer[:max(n, 0)]
}
