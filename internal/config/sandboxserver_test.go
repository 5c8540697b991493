package config

import (
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/testutil/check"
)

func TestOnlyAnotherProgramGetsASandboxServer(t *testing.T) {
	ours, agents := t.TempDir(), t.TempDir()
	check.Must(t, os.WriteFile(filepath.Join(ours, "shim"), nil, 0o755))
	check.Must(t, os.Symlink("shim", filepath.Join(ours, "hermes")))
	check.Must(t, os.WriteFile(filepath.Join(agents, "hermes"), nil, 0o755))
	t.Setenv("PATH", ours)
	resolve := func(text string) (services.Spec, bool) {
		resolved, err := mustParse(t, "data_dir: /data\n"+text).Resolve(identity.Identity{UID: 10000, GID: 10000})
		check.Must(t, err)
		return resolved.SandboxServer("coder", "/socket")
	}
	_, withOnlyInit := resolve("gateway: {command: [bot]}")
	check.Equal(t, withOnlyInit, false)
	check.Must(t, os.Symlink("shim", filepath.Join(ours, "hermesctl")))
	usual, _ := resolve("gateway: {command: [bot]}")
	onDemand, _ := resolve("gateway: {command: [bot]}\nsandbox_server: On_Demand")
	check.Equal(t, usual.Enabled && !onDemand.Enabled, true)
	// The server is told its own stop timeout, whatever the gateway's is. The last entry of a name counts.
	slow, _ := resolve("gateway: {command: [bot], stop: {timeout: 90s}, env: {HERMES_STOP_TIMEOUT: 90s}}")
	check.Equal(t, slow.Process.Env[len(slow.Process.Env)-1], "HERMES_STOP_TIMEOUT="+slow.Stop.Timeout.String())

	for text, want := range map[string]bool{
		"gateway: {}":               false,
		"gateway: {}\napp: /agent":  true,
		"gateway: {command: [bot]}": true,
		"gateway: {command: [hermesctl, gateway, run]}\napp: /agent":                 false,
		"gateway: {command: [" + ours + "/hermes, -p, '{profile}', gateway, run]}":   false,
		"gateway: {command: [" + agents + "/hermes, -p, '{profile}', gateway, run]}": true,
	} {
		if _, got := resolve(text); got != want {
			t.Errorf("%q: got %t, want %t", text, got, want)
		}
	}
}
