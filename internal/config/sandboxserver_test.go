package config

import (
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/testutil/check"
)

func TestOnlyAnotherProgramGetsASandboxServer(t *testing.T) {
	ours, agents := t.TempDir(), t.TempDir()
	check.Must(t, os.WriteFile(filepath.Join(ours, "shim"), nil, 0o755))
	check.Must(t, os.Symlink("shim", filepath.Join(ours, "hermes")))
	check.Must(t, os.WriteFile(filepath.Join(agents, "hermes"), nil, 0o755))
	for text, want := range map[string]bool{
		"gateway: {}":               false,
		"gateway: {}\napp: /agent":  true,
		"gateway: {command: [bot]}": true,
		"gateway: {command: [hermesctl, gateway, run]}\napp: /agent":                 false,
		"gateway: {command: [" + ours + "/hermes, -p, '{profile}', gateway, run]}":   false,
		"gateway: {command: [" + agents + "/hermes, -p, '{profile}', gateway, run]}": true,
	} {
		resolved, err := mustParse(t, "data_dir: /data\n"+text).Resolve(identity.Identity{UID: 10000, GID: 10000})
		check.Must(t, err)
		if _, got := resolved.SandboxServer("coder", "/socket"); got != want {
			t.Errorf("%q: got %t, want %t", text, got, want)
		}
	}
}
