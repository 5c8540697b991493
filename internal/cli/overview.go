package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/charmbracelet/x/ansi"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/procstat/usage"
	"hermes-supervisor/internal/text/truncate"
)

// cpuWindow is how long CPU use is sampled for a table. JSON output does not wait for it.
const cpuWindow = 100 * time.Millisecond

// observed is a service's status, with its resource use and the health that it reports itself.
type observed struct {
	control.Service
	CPUSeconds  float64 `json:"cpu_seconds"`
	MemoryBytes uint64  `json:"memory_bytes"`
	// Degraded is why a running gateway cannot do all its work.
	Degraded string `json:"degraded,omitempty"`
}

func measure(services []control.Service) usage.Sample {
	pids := make([]int, len(services))
	for i, service := range services {
		pids[i] = service.PID
	}
	sample, _ := usage.Read(pids) // Without /proc the figures are left out.
	return sample
}

func (s *session) observe(services []control.Service, sample usage.Sample) []observed {
	all := make([]observed, len(services))
	volume, noVolume := s.volume()
	for i, service := range services {
		used := sample.ByPID[service.PID]
		all[i] = observed{Service: service, CPUSeconds: used.CPU.Round(time.Millisecond).Seconds(), MemoryBytes: used.Memory}
		if service.Profile != "" && service.State == "running" && noVolume == nil {
			all[i].Degraded = volume.At(service.Profile).DegradedSince(service.Started)
		}
	}
	return all
}

// condition returns the most informative state and reason: the gateway's own if it is only degraded, else the
// supervisor's.
func (o observed) condition() (state, reason string) {
	if o.Degraded != "" && o.Healthy && !o.CrashLoop {
		return profiles.Degraded, o.Degraded
	}
	if o.ProfilePaused && o.Profile != "" && o.State == "stopped" {
		return "paused", o.Reason
	}
	if o.RunFailed() && o.State == "scheduled" {
		return "failed", o.Reason
	}
	return o.State, o.Reason
}

func (o observed) needsAttention() bool {
	return o.State == "failed" || o.RunFailed() || o.Wanted == "up" && (!o.Up() || !o.Healthy || o.CrashLoop || o.Paused || o.Degraded != "")
}

func (s *session) printServices(ctx context.Context, services []control.Service) {
	if len(services) == 0 {
		fmt.Fprintln(s.out, "There are no services.")
		return
	}
	before := measure(services)
	all := s.observe(services, before)
	if slices.ContainsFunc(services, func(service control.Service) bool { return service.PID != 0 }) {
		select {
		case <-ctx.Done():
		case <-time.After(cpuWindow - time.Since(before.At)):
		}
	}
	after := measure(services)
	var rows [][]string
	for _, service := range all {
		pid, cpu, memory := "-", "-", "-"
		if service.PID != 0 {
			pid = strconv.Itoa(service.PID)
		}
		if service.MemoryBytes != 0 {
			cpu, memory = fmt.Sprintf("%.0f%%", 100*after.Cores(before, service.PID)), memorySize(service.MemoryBytes)
		}
		state, _ := service.condition()
		rows = append(rows, []string{service.Name, state, service.Wanted, pid, age(service.Since), strconv.Itoa(service.Restarts), cpu, memory, ""})
	}
	lines := s.tableLines([]string{"SERVICE", "STATE", "WANTED", "PID", "FOR", "RESTARTS", "CPU", "MEMORY", "REASON"}, rows)
	room := columns(s.out) - (len(lines[0]) - len("REASON"))
	for i, service := range all {
		_, reason := service.condition()
		lines[i+1] += placeReason(truncate.OneLine(reason), service.needsAttention(), columns(s.out) > 0, room)
	}
	s.printLines(lines)
}

// placeReason keeps a row from wrapping on a terminal. A reason that is wider than its column is truncated
// or, if the service needs attention, gets a line of its own.
func placeReason(reason string, needsAttention, terminal bool, room int) string {
	switch {
	case !terminal || ansi.StringWidth(reason) <= room:
		return reason
	case needsAttention:
		return "\n  └ " + reason
	}
	return ansi.Truncate(reason, max(room, 0), "…")
}

func memorySize(bytes uint64) string {
	if mebibytes := float64(bytes) / (1 << 20); mebibytes < 1000 {
		return fmt.Sprintf("%.1fM", mebibytes)
	}
	return fmt.Sprintf("%.1fG", float64(bytes)/(1<<30))
}

// statusReport is control.Status with resource use added to each service.
type statusReport struct {
	control.Status
	Services []observed `json:"services"`
}
