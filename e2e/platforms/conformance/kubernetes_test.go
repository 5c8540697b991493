//go:build e2e

// Package conformance runs the backends' one suite inside a machine of scripts/platform.
package conformance

import (
	"os"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/drivertest"
	"hermes-supervisor/internal/sandbox/backend/kubernetes"
)

func TestKubernetes(t *testing.T) {
	sandboxd := os.Getenv("E2E_SANDBOXD")
	if sandboxd == "" {
		t.Skip("make test-platforms runs it")
	}
	drivertest.Run(t, drivertest.Subject{
		Kind: kubernetes.Kind(), Sandboxd: sandboxd, Terminal: "docker_image: " + os.Getenv("E2E_SANDBOX_IMAGE"),
		Destroy: func(t *testing.T, _ sandbox.Service, box sandbox.Sandbox) {
			harness.Command(t, nil, "kubectl", "delete", "pod", box.Name).OK()
		},
	})
}
