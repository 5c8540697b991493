package dashboard

import (
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestASandboxShowsItsUsageBesideItsLimits(t *testing.T) {
	usage := sandbox.Usage{CPU: 0.98, CPULimit: 2, Memory: 64 << 20, MemoryLimit: 5 << 30, Processes: 7, Disk: 8e6, DiskPartial: true}
	var page strings.Builder
	check.Must(t, parseTemplates().ExecuteTemplate(&page, "sandboxes.html", sandboxList{Sandboxes: []sandboxRow{
		{Sandbox: sandbox.Sandbox{Task: "busy", State: sandbox.StateRunning, Usage: &usage}},
		{Sandbox: sandbox.Sandbox{Task: "idle", State: "exited", Sleeping: true}},
	}}))
	for _, want := range []string{"CPU 98% of 200%", "memory 64MiB of 5GiB", "processes 7 · disk at least 8MB", ">sleeping<"} {
		check.Contains(t, page.String(), want)
	}
}
