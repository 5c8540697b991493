package backend_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

func profileWith(t *testing.T, terminal string) (backend.Profile, settings.Settings) {
	t.Helper()
	home := t.TempDir()
	check.Must(t, os.WriteFile(filepath.Join(home, "config.yaml"), []byte("terminal: {"+terminal+"}"), 0o600))
	s, err := settings.Load(home)
	check.Must(t, err)
	return backend.Profile{Volume: home, Name: "default", Home: home}, s
}

func TestABackendThatIsUnknownOrNotAllowedRunsNothing(t *testing.T) {
	t.Setenv("HERMES_ALLOW_LOCAL_BACKEND", "")
	for name, says := range map[string]string{"Local": "HERMES_ALLOW_LOCAL_BACKEND=1", "modal": "there are docker, kubernetes, ssh, singularity and local"} {
		profile, _ := profileWith(t, "backend: "+name)
		check.Must(t, backend.CheckSettings(profile.Home))
		pool := backend.Open(profile, backend.Options{})
		_, err := pool.Exec(t.Context(), sandbox.Command{Line: "true"}, sandbox.Streams{})
		check.Equal(t, sandbox.CodeOf(err), sandbox.CodeBadSettings)
		check.Contains(t, err.Error(), says)
		check.Must(t, pool.Close())
	}
	t.Setenv("HERMES_ALLOW_LOCAL_BACKEND", "1")
	_, s := profileWith(t, "backend: Local")
	check.Must(t, backend.CheckUse(s))
}

func TestOnlyTheChosenBackendsKeysStopAProfile(t *testing.T) {
	profile, _ := profileWith(t, "docker_extra_args: [--rm]")
	check.Contains(t, fmt.Sprint(backend.CheckSettings(profile.Home)), "--rm is not supported")
	profile, s := profileWith(t, "backend: local, docker_extra_args: [--rm]")
	check.Must(t, backend.CheckSettings(profile.Home))
	check.Contains(t, fmt.Sprint(backend.CheckAllValues(s)), "--rm is not supported")
}

func TestTheDefaultBackendIsRegistered(t *testing.T) {
	check.Must(t, backend.CheckName(settings.DefaultBackend))
}

func TestABackendThatCannotEnforceEgressRulesRunsNothing(t *testing.T) {
	t.Setenv("HERMES_ALLOW_LOCAL_BACKEND", "1")
	_, s := profileWith(t, "backend: local, egress_deny: [a.example]")
	check.Contains(t, fmt.Sprint(backend.CheckUse(s)), "egress_deny", "cannot enforce egress rules")
}
