package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/docker/docker/api/types/container"

	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

// isolatedBackend returns the backend of a profile that has these files. It calls no engine.
func isolatedBackend(t *testing.T, p policy.Policy, files map[string]string) *Backend {
	t.Helper()
	volume := t.TempDir()
	home := filepath.Join(volume, "profiles", "coder")
	for _, name := range policy.EngineVariables() {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", volume)
	t.Setenv("SUPERVISOR_RUN_DIR", t.TempDir())
	text, _ := json.Marshal(p)
	check.Must(t, os.WriteFile(paths.FindRunDir().Policy(), text, 0o600))
	for name, text := range files {
		check.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
		check.Must(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o700))
	}
	return New(Options{Volume: volume, Profile: "coder", Home: home})
}

func TestOnlyRootChoosesAnIsolatedProfilesEngine(t *testing.T) {
	b := isolatedBackend(t, policy.Policy{}, map[string]string{".env": "DOCKER_HOST=unix:///profiles.sock\n"})
	check.Equal(t, b.variable("DOCKER_HOST"), "")
	t.Setenv("DOCKER_HOST", "unix:///containers.sock")
	check.Equal(t, b.variable("DOCKER_HOST"), "unix:///containers.sock")

	pinned := map[string]policy.Pins{"coder": {Env: map[string]string{"DOCKER_HOST": "tcp://engine.test:2375"}}}
	b = isolatedBackend(t, policy.Policy{Profiles: pinned}, nil)
	check.Contains(t, fmt.Sprint(b.checkVariables()), "tcp://engine.test:2375", "no authentication")
	t.Setenv("DOCKER_TLS_VERIFY", "1")
	check.Must(t, b.checkVariables())
}

func TestAnIsolatedProfileChoosesNoProgramToRun(t *testing.T) {
	b := isolatedBackend(t, policy.Policy{}, map[string]string{
		".docker/config.json":          `{"credsStore": "own/helper"}`,
		"docker-credential-own/helper": "#!/bin/sh\n: > ran\n",
	})
	t.Chdir(b.opts.Home)
	check.Contains(t, b.findLogin(hubDomain).String(), "isolation runs none")
	check.Equal(t, exists("ran"), false)

	check.Must(t, os.Remove(paths.FindRunDir().Policy()))
	b.findLogin(hubDomain)
	check.Equal(t, exists("ran"), true)
}

func TestAnotherWritableMountIsTreatedAsTheVolumeIs(t *testing.T) {
	volume, shared := t.TempDir(), t.TempDir()
	check.Must(t, errors.Join(os.Mkdir(shared+"/plain", 0o755), os.Symlink(volume+"/engine.sock", shared+"/swapped")))
	p := &location{volume: volume, home: volume, paths: pathsOf(&container.InspectResponse{
		ContainerJSONBase: &container.ContainerJSONBase{HostConfig: &container.HostConfig{}},
		Mounts:            []container.MountPoint{{Source: "/srv/data", Destination: volume, RW: true}, {Source: "/srv/shared", Destination: shared, RW: true}},
	})}
	plan := func(source string) (*spec.Spec, error) {
		config := fmt.Appendf(nil, "terminal: {docker_volumes: ['%s:/d']}", source)
		s, err := settings.ParseUnder(&policy.Policy{Mounts: []policy.Mount{{Source: source}}}, volume, config, nil, func(string) (string, bool) { return "", false })
		check.Must(t, err)
		return spec.Plan(s, p.site(s), spec.Identity{Task: "default"})
	}
	_, err := plan(shared + "/swapped")
	check.Contains(t, fmt.Sprint(err), "isolation mounts nothing through a link")
	for source, confirmed := range map[string]string{shared + "/plain": shared + "/plain", "/srv/shared/plain": shared + "/plain", shared: ""} {
		sp, err := plan(source)
		check.Must(t, err)
		at := slices.IndexFunc(sp.Guarded(), func(g spec.Guarded) bool { return g.Target == "/d" })
		check.Equal(t, sp.Guarded()[at].Here, confirmed)
	}
}
