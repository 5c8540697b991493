package settings

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/sandbox/egress/rules"
)

const home = "/data/profiles/coder"

func environment(values map[string]string) func(string) (string, bool) {
	return func(name string) (string, bool) { v, ok := values[name]; return v, ok }
}

func parsed(t *testing.T, config string, secrets, env map[string]string) Settings {
	t.Helper()
	return parsedIn(t, home, config, secrets, env)
}

func parsedIn(t *testing.T, dir, config string, secrets, env map[string]string) Settings {
	t.Helper()
	s, err := Parse(dir, []byte(config), secrets, environment(env))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// examples has a value other than the default for every key, written as JSON or as plain text.
var examples = map[string]string{
	"backend": "local", "docker_image": "python:3.12", "cwd": "/srv/app", "timeout": "7", "lifetime_seconds": "90",
	"idle_stop": "1800", "checkpoint_every": "600", "checkpoint_keep": "5", "checkpoint_max_size": "512m",
	"audit_days": "7", "audit_max_size": "64",
	"preview_domain": "preview.example.com",
	"container_cpu":  "0.5", "container_memory": "256", "container_disk": "0", "container_pids": "64",
	"container_persistent": "false", "sandbox_dir": "/boxes", "docker_persist_across_processes": "false",
	"docker_orphan_reaper": "false", "docker_network": "false", "docker_volumes": `["/a:/b:ro"]`,
	"docker_mount_cwd_to_workspace": "true", "docker_run_as_host_user": "true", "docker_env": `{"A":"1"}`,
	"docker_forward_env": `["TOKEN"]`, "credential_files": `["token.json"]`, "docker_extra_args": `["--gpus","all"]`,
	"docker_shm_size": "2g", "docker_snap_compat": "true", "env_passthrough": `["NOTION_TOKEN"]`, "forward_skill_env": "true",
	"egress_allow": `["*.example.com","example.com:22"]`, "egress_deny": `["10.0.0.0/8"]`, "egress_secrets": `{"HIDDEN":["example.com"]}`, "egress_ca_files": `["/ca.pem"]`,
	"kubernetes_namespace": "agents", "kubernetes_storage_class": "ssd", "kubernetes_runtime_class": "gvisor",
	"kubernetes_node_selector": `{"pool":"a"}`, "kubernetes_pull_secrets": `["hub"]`,
	"ssh_host": "build.example.com", "ssh_user": "agent", "ssh_port": "2222", "ssh_key": "/keys/agent", "singularity_image": "/images/tools.sif",
	"shell_init_files": `["~/.zshrc"]`, "auto_source_bashrc": "false",
}

func TestEveryKeyIsReadFromEachSource(t *testing.T) {
	config, variables := "terminal:\n", map[string]string{}
	for key, value := range examples {
		config += "  " + key + ": " + value + "\n"
		variables[Variable(key)] = value
	}
	for source, s := range map[string]Settings{
		"config.yaml:":    parsed(t, config, nil, nil),
		".env":            parsed(t, "", variables, nil),
		"the environment": parsed(t, "", nil, variables),
	} {
		for _, v := range s.Values() {
			if v.String() != examples[v.Key] || !strings.Contains(v.Source, source) {
				t.Errorf("%s = %s from %s, want %s from %s", v.Key, v, v.Source, examples[v.Key], source)
			}
		}
	}
}

func TestEnvironmentBeatsDotenvBeatsFile(t *testing.T) {
	s := parsed(t, "terminal: {timeout: 1, container_cpu: 1.5, container_pids: 100}",
		map[string]string{"TERMINAL_TIMEOUT": "2", "TERMINAL_CONTAINER_CPU": "2", "TERMINAL_CONTAINER_PIDS": " "},
		map[string]string{"TERMINAL_TIMEOUT": "3", "TERMINAL_CONTAINER_CPU": ""})
	if s.Timeout != 3*time.Second || s.CPU != 2 || s.Pids != 100 {
		t.Errorf("timeout %v, cpu %v, pids %v", s.Timeout, s.CPU, s.Pids)
	}
}

func TestOnlyNamedVariablesAreForwarded(t *testing.T) {
	s := parsed(t, "terminal: {docker_forward_env: [A, B, UNSET]}",
		map[string]string{"A": "file", "B": "file", "C": "file"}, map[string]string{"A": "env", "D": "env"})
	if diff := cmp.Diff(map[string]string{"A": "env", "B": "file"}, s.Forwarded); diff != "" {
		t.Error(diff)
	}
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	want := parsed(t, "terminal: {docker_network: false, container_memory: 2048, timeout: 300, docker_env: {V: '1.10'}, docker_forward_env: [A]}", nil, nil)
	for name, config := range map[string]string{
		"BOM and CRLF": "\ufeffterminal:\r\n  docker_network: no\r\n  container_memory: 2g\r\n  timeout: 5m\r\n  docker_env:\r\n    V: 1.10\r\n  docker_forward_env: A\r\n",
		"letter case":  "Terminal: {Docker-Network: 'OFF ', CONTAINER_MEMORY: '2048 MB', timeout: ' 300', docker_env: [V=1.10], docker_forward_env: '[\"A\"]', cwd: }",
		"anchors":      "base: &b {docker_network: false, timeout: 1, container_memory: 2_048}\nterminal: {timeout: 300, <<: *b, docker_env: {V: 1.10}, docker_forward_env: [A]}",
		"two sections": "model: x\nterminal: {docker_network: false, timeout: 300}\nterminal: {container_memory: 2048.0, docker_env: {V: 1.10}, docker_forward_env: [A]}\n---\n",
	} {
		if diff := cmp.Diff(want, parsed(t, config, nil, nil), cmpopts.IgnoreUnexported(Settings{})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAWrongValueNamesItsKeyAndSource(t *testing.T) {
	for _, line := range []string{
		"timeout: soon", "timeout: -1", "timeout: [1]", "container_cpu: NaN", "container_cpu: 0.001", "container_memory: 2",
		"container_memory: 1e30", "container_memory: 5.120", "container_pids: 3", "docker_network: maybe", "docker_image: a b",
		"audit_days: -1", "audit_days: 0.5", "audit_max_size: 1k", "audit_max_size: lots",
		"docker_volumes: [{/a: /b}]", "docker_env: {1A: x}", "docker_env: {A: [x]}", "docker_forward_env: [A=b]",
		"credential_files: [../other/.env]", "credential_files: [/etc/passwd]", "credential_files: [.]",
		"sandbox_dir: /data", "docker_mount_cwd_to_workspace: true",
	} {
		_, err := Parse(home, []byte("terminal:\n  "+line), nil, environment(nil))
		key, _, _ := strings.Cut(line, ":")
		var wrong *Error
		if !errors.As(err, &wrong) || wrong.Key != key || wrong.Source != home+"/config.yaml:2" {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestAWrongValueInDotenvIsNotRepeated(t *testing.T) {
	_, err := Parse(home, nil, map[string]string{"TERMINAL_TIMEOUT": "hunter2", "TERMINAL_DOCKER_VOLUMES": "hunter2"}, environment(nil))
	if err == nil || strings.Contains(err.Error(), "hunter2") || strings.Count(err.Error(), "/.env") != 2 {
		t.Errorf("got %v", err)
	}
}

func TestMisplacedKeysAreWarnedOf(t *testing.T) {
	for config, want := range map[string]string{
		"terminal: {docker_imgae: x}":                 `did you mean "docker_image"?`,
		"terminal:\ndocker_image: x":                  "indent `docker_image:` under `terminal:`",
		"terminal:\ntimeout: 5":                       "indent `timeout:` under `terminal:`",
		"termnal: {timeout: 5}":                       `did you mean "terminal"?`,
		"agent: {terminal: {cwd: /a}}":                "`terminal:` must not be indented",
		"agent: {container_memory: 64}":               "indent `container_memory:` under `terminal:`",
		"terminal: {persistent_shel: true}":           "unknown key",
		"terminal: {docker_env: {K: '${TOK}'}}":       "docker_forward_env",
		"terminal: {docker_env: [K=/bin:$PATH]}":      "docker_forward_env",
		"terminal: {docker_extra_args: [-e, K=$TOK]}": "not expanded",
		"terminal: {timeout: 1, timeout: 2}":          "set twice",
	} {
		if got := parsed(t, config, nil, nil).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q: got %q, want %s", config, got, want)
		}
	}
}

func TestWorkdir(t *testing.T) {
	for cwd, want := range map[string]string{
		".": "/workspace", "src": "/workspace/src", "'~'": "~", "~/a": "~/a", "/srv": "/srv",
	} {
		if got := parsed(t, "terminal: {cwd: "+cwd+"}", nil, nil).Workdir(); got != want {
			t.Errorf("cwd %s: got %s, want %s", cwd, got, want)
		}
	}
}

func TestABareTildeIsTheSandboxHome(t *testing.T) {
	if got := parsed(t, "terminal:\n  cwd: ~\n", nil, nil).Workdir(); got != "~" {
		t.Errorf("got %s", got)
	}
}

func TestAnEditOfTheSameSizeIsSeen(t *testing.T) {
	dir := t.TempDir()
	for _, d := range []time.Duration{time.Second, 2 * time.Second} {
		if err := os.WriteFile(filepath.Join(dir, "config.yaml"), []byte("terminal: {timeout: "+d.String()+"}"), 0o600); err != nil {
			t.Fatal(err)
		}
		if s, err := Load(dir); err != nil || s.Timeout != d {
			t.Errorf("got %v, %v; want %v", s.Timeout, err, d)
		}
	}
}

func TestParsedValuesAreStoredWithTheirType(t *testing.T) {
	for key, text := range examples {
		node, err := ParseValue(key, text)
		if err != nil {
			t.Fatal(err)
		}
		var got, want any
		if err := errors.Join(node.Decode(&got), yaml.Unmarshal([]byte(text), &want)); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: stored %#v, want %#v (%v)", key, got, want, err)
		}
	}
}

// FuzzParse holds that whatever is accepted can be shown, and reads back the same from what is shown.
func FuzzParse(f *testing.F) {
	for key, value := range examples {
		f.Add("terminal:\n  " + key + ": " + value)
	}
	f.Add("terminal: &a {<<: [*a, *a], docker_env: *a}")
	f.Fuzz(func(t *testing.T, config string) {
		s, err := Parse(home, []byte(config), nil, environment(nil))
		if err != nil {
			return
		}
		shown := map[string]string{}
		for _, v := range s.Values() {
			shown[Variable(v.Key)] = v.String()
		}
		again := parsed(t, "", nil, shown)
		closeEnough := cmp.Comparer(func(a, b time.Duration) bool { return (a - b).Abs() < time.Millisecond })
		if diff := cmp.Diff(s, again, cmpopts.EquateComparable(rules.Rule{}), cmpopts.IgnoreUnexported(s), cmpopts.IgnoreFields(s, "Warnings"), cmpopts.EquateEmpty(), closeEnough); diff != "" {
			t.Error(diff)
		}
	})
}

func TestSkillVariablesThatNoCommandGetsAreListed(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a":      "\ufeff---\r\nrequired_environment_variables: [PLAIN, SENT, UNSET]\r\n---\r\n# A\r\n",
		"deep/b": "---\nrequired_environment_variables:\n  - {name: NAMED, prompt: key}\n  - {name: EXTRA, optional: true}\n  - PLAIN\n---\n",
		"broken": "---\n: [\n---\n",
	} {
		folder := filepath.Join(dir, "skills", name)
		if err := errors.Join(os.MkdirAll(folder, 0o755), os.WriteFile(filepath.Join(folder, "SKILL.md"), []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	s := parsedIn(t, dir, "terminal: {docker_forward_env: [SENT, UNSET]}", map[string]string{"SENT": "x", "PLAIN": "x"}, nil)
	if diff := cmp.Diff([]string{"NAMED", "PLAIN", "UNSET"}, s.MissingSkillEnv()); diff != "" {
		t.Error(diff)
	}
}
