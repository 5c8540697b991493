//go:build e2e

package engine

import (
	"path/filepath"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker"
	"hermes-supervisor/internal/sandbox/backend/drivertest"
	"hermes-supervisor/internal/sys/paths"
)

// The backend runs in the test's own process here, as it does in an install on a host.
func TestConformance(t *testing.T) {
	t.Parallel()
	sandboxd := filepath.Join(t.TempDir(), "sandboxd")
	source := harness.Create(t, harness.Options{NoData: true})
	harness.Docker(t, "cp", source.Name+":/opt/hermes/libexec/sandboxd", sandboxd).OK()
	subject := drivertest.Subject{
		Kind: docker.Kind(), Sandboxd: sandboxd,
		Terminal: "docker_network: false, docker_image: '" + harness.BusyboxImage(t) + "', docker_extra_args: ['--label=" + harness.Label + "=conformance']",
		Destroy: func(t *testing.T, _ sandbox.Service, box sandbox.Sandbox) {
			harness.Docker(t, "rm", "--force", box.ContainerID).OK()
		},
	}
	for transport, prepare := range map[string]func(*testing.T, string){
		"socket": nil,
		// A file in the way of the socket folders stands for a file system that cannot have them.
		"exec": func(t *testing.T, volume string) {
			harness.WriteFile(t, filepath.Join(volume, paths.SocketsFolder), "")
		},
	} {
		subject := subject
		subject.Transport, subject.Prepare = transport, prepare
		t.Run(transport, func(t *testing.T) {
			if prepare != nil {
				harness.Slow(t)
			}
			t.Parallel()
			drivertest.Run(t, subject)
		})
	}
}
