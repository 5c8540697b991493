//go:build e2e

package engine

import (
	"path/filepath"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker"
	"hermes-supervisor/internal/sandbox/backend/drivertest"
)

// The backend runs in the test's own process here, as it does in an install on a host.
func TestConformance(t *testing.T) {
	t.Parallel()
	sandboxd := filepath.Join(t.TempDir(), "sandboxd")
	source := harness.Create(t, harness.Options{NoData: true})
	harness.Docker(t, "cp", source.Name+":/opt/hermes/libexec/sandboxd", sandboxd).OK()
	drivertest.Run(t, drivertest.Subject{
		Kind: docker.Kind(), Sandboxd: sandboxd,
		Terminal: "docker_network: false, docker_image: '" + harness.BusyboxImage(t) + "', docker_extra_args: ['--label=" + harness.Label + "=conformance']",
		Destroy: func(t *testing.T, _ sandbox.Service, box sandbox.Sandbox) {
			harness.Docker(t, "rm", "--force", box.ContainerID).OK()
		},
	})
}
