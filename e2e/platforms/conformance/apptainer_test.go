//go:build e2e

package conformance

import (
	"os"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/apptainer"
	"hermes-supervisor/internal/sandbox/backend/drivertest"
)

func TestApptainer(t *testing.T) {
	image := os.Getenv("E2E_APPTAINER_IMAGE")
	if image == "" {
		t.Skip("make test-platforms runs it")
	}
	drivertest.Run(t, drivertest.Subject{
		Kind: apptainer.Kind(), Sandboxd: os.Getenv("E2E_SANDBOXD"), Terminal: "singularity_image: " + image,
		Destroy: func(t *testing.T, _ sandbox.Service, box sandbox.Sandbox) {
			harness.Command(t, nil, "apptainer", "instance", "stop", "--force", box.Name).OK()
		},
	})
}
