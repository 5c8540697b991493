package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

const isolatedHome = "/data/profiles/coder"

// pinning returns a policy that pins keys and values, given in turn, for the profile coder.
func pinning(pairs ...string) *policy.Policy {
	pins := policy.Pins{Terminal: map[string]policy.Pin{}}
	for pair := range slices.Chunk(pairs, 2) {
		pins.Terminal[pair[0]] = policy.Pin{Value: pair[1], Source: "pinned at supervisor.yaml:7"}
	}
	return &policy.Policy{Volume: "/data", Env: []string{"GIVEN"}, Profiles: map[string]policy.Pins{"coder": pins}}
}

func containerEnv(name string) (string, bool) {
	value, set := map[string]string{"GIVEN": "given", "ROOTS": "root's secret", "DOCKER_TLS": "1"}[name]
	return value, set
}

func isolated(p *policy.Policy, terminal string, env map[string]string) (Settings, error) {
	return parseUnder(p, isolatedHome, []byte("terminal: {"+terminal+"}"), env, containerEnv)
}

func TestWhatAnIsolatedProfileCannotSet(t *testing.T) {
	for key, value := range map[string]string{
		"backend": "local", "sandbox_dir": "/data/profiles/other/x", "docker_snap_compat": "true", "audit_days": "0", "audit_max_size": "1",
		"egress_ca_files": `["../other/ca.pem"]`,
	} {
		k, _ := keyNamed(key)
		for _, c := range []struct {
			terminal string
			env      map[string]string
		}{{key + ": " + value, nil}, {"", map[string]string{Variable(key): value}}} {
			s, err := isolated(pinning(), c.terminal, c.env)
			check.Contains(t, fmt.Sprint(err), "terminal."+key, "isolation.profiles.coder.terminal."+key)
			if !k.isDefault(&s) {
				t.Errorf("%s is %s for one who reads the settings in part", key, k.encode(&s))
			}
		}
		s, err := isolated(pinning(key, value), "", nil)
		if err != nil || k.isDefault(&s) {
			t.Errorf("%s, pinned: %s, %v", key, k.encode(&s), err)
		}
	}
	_, err := isolated(pinning(), "backend: docker, sandbox_dir: sandboxes, audit_days: 90, audit_max_size: 0, egress_ca_files: [ca.pem]", nil)
	check.Must(t, err)
}

// A new key is refused under isolation until someone has thought about it, and listed it.
func TestIsolationRefusesOnlyTheKeysThatItMeansTo(t *testing.T) {
	refused := slices.DeleteFunc(Keys(), func(key string) bool {
		_, bounded := new(Settings).boundedKeys()[key]
		return bounded || slices.Contains(strings.Fields(isolatedKeys), key)
	})
	check.Equal(t, fmt.Sprint(refused), "[backend sandbox_dir docker_snap_compat "+
		"kubernetes_namespace kubernetes_storage_class kubernetes_runtime_class kubernetes_node_selector kubernetes_pull_secrets]")
}

func TestAnIsolatedProfileNamesNoFolderOutsideItsHome(t *testing.T) {
	const mount = "docker_mount_cwd_to_workspace: true, cwd: "
	_, err := isolated(pinning(), mount+isolatedHome+"/../other/memories", nil)
	check.Contains(t, fmt.Sprint(err), "terminal.cwd", "outside the profile")
	_, err = isolated(pinning(), mount+isolatedHome+"/project", nil)
	check.Must(t, err)

	p := pinning()
	p.Mounts = []policy.Mount{{Source: "/srv/skills", ReadOnly: true}}
	for dir, want := range map[string]string{
		"../other/skills": "", "/etc": "", "/srv/skills": "/srv/skills", "~/more": isolatedHome + "/more", "${ROOTS}": isolatedHome + "/${ROOTS}",
	} {
		s, err := parseUnder(p, isolatedHome, []byte(`skills: {external_dirs: ["`+dir+`"]}`), nil, containerEnv)
		if got := strings.Join(s.externalSkills, " "); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: %q, %v", dir, got, err)
		}
	}
}

func TestAnIsolatedProfileDoesNotChooseItsEngine(t *testing.T) {
	for _, name := range policy.EngineVariables() {
		env := map[string]string{name: "private-value"}
		_, err := isolated(pinning(), "", env)
		check.Contains(t, fmt.Sprint(err), name+" in "+isolatedHome+"/.env", "isolation.profiles.coder.env."+name)
		check.Equal(t, strings.Contains(fmt.Sprint(err), "private-value"), false)
		_, err = isolated(&policy.Policy{Profiles: map[string]policy.Pins{"coder": {Env: map[string]string{name: "x"}}}}, "", env)
		check.Must(t, err)
	}
}

func TestAnIsolatedProfileGetsOnlyItsShareOfTheContainersVariables(t *testing.T) {
	for _, terminal := range []string{"docker_forward_env: [ROOTS]", "env_passthrough: [ROOTS]", "egress_secrets: {ROOTS: [a.example]}"} {
		s, err := isolated(pinning(), terminal, nil)
		check.Contains(t, fmt.Sprint(err), "ROOTS", "isolation.env")
		check.Equal(t, strings.Join(s.SecretValues(), ""), "")

		s, err = isolated(pinning(), terminal, map[string]string{"ROOTS": "its own"})
		check.Must(t, err)
		check.Equal(t, strings.Join(s.SecretValues(), ""), "its own")
	}
	s, err := isolated(pinning("env_passthrough", "ROOTS"), "docker_forward_env: [GIVEN, UNSET]", nil)
	check.Must(t, err)
	check.Equal(t, maps.Equal(s.Forwarded, map[string]string{"GIVEN": "given", "ROOTS": "root's secret"}), true)

	// A secret that root pins as hidden cannot be had in the open.
	s, _ = isolated(pinning("egress_secrets", `{"ROOTS": ["a.example"]}`), "env_passthrough: [ROOTS]", nil)
	check.Equal(t, fmt.Sprint(s.Forwarded, s.Hidden[0].Value), "map[]root's secret")
}

func TestPinsWinOverFilesAndTasks(t *testing.T) {
	p := pinning("docker_image", "pinned", "container_memory", "1g", "docker_volumes", `["/a:/a"]`)
	s, err := isolated(p, "docker_image: own, docker_volumes: ['/b:/b']", map[string]string{"TERMINAL_CONTAINER_MEMORY": "9g"})
	check.Must(t, err)
	check.Equal(t, len(s.Warnings), 3)
	s, err = s.With(Extras{Image: "other", Volumes: []string{"/c:/c"}, Flags: []string{"--memory=8g", "--cpus=0.5"}}, "a task")
	check.Must(t, err)
	check.Equal(t, fmt.Sprintln(s.Image, s.MemoryMB, s.Volumes, s.CPU, s.ExtraArgs), "pinned 1024 [/a:/a] 0.5 []\n")
	check.Equal(t, s.Source("docker_image"), "pinned at supervisor.yaml:7")

	s, err = parseUnder(p, isolatedHome, []byte("terminal: ["), nil, containerEnv)
	check.Equal(t, err != nil && s.Image == "pinned", true)
	s, _ = parseUnder(p, "/data/profiles/other", nil, nil, containerEnv)
	check.Equal(t, s.Image, DefaultImage)
}

func TestOneEgressPinPinsThemAll(t *testing.T) {
	s, err := isolated(pinning("egress_deny", `["a.example"]`), "egress_allow: [10.0.0.0/8], egress_deny: [], egress_ca_files: [ca.pem]",
		map[string]string{"TERMINAL_EGRESS_SECRETS": `{"A": ["b.example"]}`})
	check.Must(t, err)
	check.Equal(t, fmt.Sprint(s.Egress.Allow == nil, RuleTexts(s.Egress.Deny), s.Egress.Secrets, s.Egress.CAFiles), "true [a.example] [] []")
}

func TestUnsetLimitsBecomeThePolicys(t *testing.T) {
	p := &policy.Policy{Limits: policy.Limits{CPU: 4, MemoryMB: 256}}
	for terminal, want := range map[string]string{
		"": "4 256 256", "container_cpu: 0, container_memory: 0, container_pids: 0": "4 256 0", "container_cpu: 2, container_memory: 128": "2 128 256",
	} {
		s, err := isolated(p, terminal, nil)
		check.Must(t, err)
		check.Equal(t, fmt.Sprint(s.CPU, s.MemoryMB, s.Pids), want)
	}
}
