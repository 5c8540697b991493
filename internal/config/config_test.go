package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/safefile"
)

func testEnv(name string) string { return map[string]string{"SET": "value", "OFF": "No"}[name] }

// parseFiles reads texts as /c/0.yaml, /c/1.yaml and so on.
func parseFiles(texts ...string) (*Config, error) {
	sources := Sources{Main: "/c/0.yaml"}
	for i, text := range texts {
		sources.Files = append(sources.Files, File{Path: fmt.Sprintf("/c/%d.yaml", i), Text: safefile.Text([]byte(text))})
	}
	return Parse(sources, testEnv)
}

func mustParse(t *testing.T, texts ...string) *Config {
	t.Helper()
	c, err := parseFiles(texts...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

const everyKey = `data_dir: /data
logs: {max_size: 2MB, keep: 4}
services:
  web:
    command: [nginx, -g, "${SET}"]
    workdir: /srv
    env: {MODE: prod, Port: 80}
    env_file: web.env
    needs: [migrate]
    enabled: ${OFF:-true}
    essential: yes
    restart: on-failure
    ready: {tcp: 80, timeout: 5}
    health: {http: "http://app/", socket: /run/app.sock, interval: 1m, failures: 2}
    stop: {signal: QUIT, timeout: 30s}
    finish: {command: [tidy], timeout: 2s}
    logs: {max_size: 1GB, console: off}
  migrate:
    type: oneshot
    command: ./migrate "${UNTOUCHED}"
`

func TestEveryKeyIsRead(t *testing.T) {
	web := services.Spec{
		Name: "web", Needs: []string{"migrate"}, Essential: true,
		Process: services.Process{Command: []string{"nginx", "-g", "value"}, Dir: "/srv", Env: []string{"MODE=prod", "Port=80"}, EnvFile: "/c/web.env", Origin: services.FromConfig},
		Restart: services.Restart{Policy: services.OnFailure, AgainCode: 75, GiveUpCode: 78},
		Ready:   services.Ready{Check: &services.Check{TCP: "127.0.0.1:80"}, Timeout: 5 * time.Second},
		Health:  &services.Health{Check: services.Check{HTTP: "http://app/", Socket: "/run/app.sock"}, Interval: time.Minute, Timeout: 3 * time.Second, Failures: 2},
		Stop:    services.Stop{Signal: syscall.SIGQUIT, Timeout: 30 * time.Second},
		Finish:  &services.Finish{Command: []string{"tidy"}, Timeout: 2 * time.Second},
		Logs:    services.Logs{Dir: "/data/logs/services/web", MaxSizeMB: 1024, Keep: 4},
	}
	migrate := services.Spec{
		Name: "migrate", Oneshot: true, Enabled: true,
		Process: services.Process{Command: []string{"/bin/sh", "-c", `exec ./migrate "${UNTOUCHED}"`}, Origin: services.FromConfig},
		Restart: services.Restart{Policy: services.Never, AgainCode: 75, GiveUpCode: 78},
		Stop:    services.Stop{Signal: syscall.SIGTERM, Timeout: 8 * time.Second},
		Logs:    services.Logs{Dir: "/data/logs/services/migrate", MaxSizeMB: 2, Keep: 4, Console: true},
	}
	for form, text := range map[string]string{
		"clean":           everyKey,
		"BOM and CRLF":    "\uFEFF" + strings.ReplaceAll(everyKey, "\n", "\r\n"),
		"trailing spaces": "---\n" + strings.ReplaceAll(everyKey, "\n", "  \n") + "---\n",
		"other case": strings.NewReplacer("services:", "Services:", "env_file", "ENV-FILE", "on-failure", "On_Failure",
			"oneshot", `" OneShot "`, "QUIT", "sigquit", "2MB", "2 mb", "ready:", "Ready :").Replace(everyKey),
	} {
		t.Run(form, func(t *testing.T) {
			c := mustParse(t, text)
			same(t, []services.Spec{c.services[0].Spec, c.services[1].Spec}, []services.Spec{web, migrate})
		})
	}
}

func TestMistakesNameTheirPlaceAndTheFix(t *testing.T) {
	service := func(keys string) string { return "services:\n  web:\n    command: x\n    " + keys + "\n" }
	for text, want := range map[string]string{
		"servces: {}":                                 `0.yaml:1: unknown key "servces"; did you mean "services"?`,
		service("restrat: never"):                     `0.yaml:4: unknown key "restrat" in service "web"; did you mean "restart"?`,
		service("restart: allways"):                   `0.yaml:4: restart: "allways" is not valid; did you mean "always"?`,
		service("needs: [wbe]"):                       `0.yaml:4: web needs "wbe", which is not a service in this configuration; did you mean "web"?`,
		service("needs: web"):                         "0.yaml:4: these services need one another, so none could start: web -> web",
		service("enabled: maybe"):                     `0.yaml:4: enabled: "maybe" is not a switch`,
		service("stop: {timeout: soon}"):              `0.yaml:4: timeout: "soon" is not a duration`,
		service("stop: 5"):                            "0.yaml:4: stop: expected a set of keys, found a single value",
		service("logs: {max_size: 512KB}"):            "not a whole number of megabytes",
		service("logs: {keep: 0}"):                    `keep: "0" is not a whole number from 1`,
		service("ready: {tcp: 1, exec: x}"):           "use only one of",
		service("ready: {http: localhost}"):           "not a URL",
		service("health: {interval: 5s}"):             "say how to check",
		service("health: {tcp: 1, interval: 0}"):      "too short",
		service("env: [A=1]"):                         "not as a list",
		service("workdir: ${SET"):                     "write $$ for a dollar",
		service("command: y"):                         `0.yaml:4: "command" is set again; line 3 has it already`,
		service("type: oneshot\n    restart: always"): "0.yaml:5: a oneshot cannot restart always",
		"services:\n  web: {user: x}":                 `0.yaml:2: service "web" has no command`,
		"services:\n  web: {command: []}":             "names no program",
		"services:\n  ../x: {command: x}":             "not a service name",
		"services:\n\tweb: {}":                        "this file has tabs",
		"user:\u00a0a\napp: b":                        "no-break spaces",
		"gateway: {}":                                 "set data_dir, or HERMES_HOME",
		"- a":                                         "expected keys such as",
		"user: a\n---\nuser: b":                       "0.yaml:3: a second YAML document",
		"services: &a {<<: *a}":                       "too large or too deeply nested",
		"data_dir: /d\ngateway: {}\nservices: {gateway-x: {command: x}}": "kept for a profile's gateway",
	} {
		_, err := parseFiles(text)
		if _, typed := errors.AsType[*Error](err); !typed || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v\nwant %s", text, err, want)
		}
	}
}

func TestLimitsAreRefused(t *testing.T) {
	var many, bomb strings.Builder
	many.WriteString("services:\n")
	for i := range MaxServices + 1 {
		fmt.Fprintf(&many, "  s%d: {command: x}\n", i)
	}
	bomb.WriteString("x-0: &a0 [x, x, x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 10; i++ {
		fmt.Fprintf(&bomb, "x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for text, want := range map[string]string{many.String(): "the limit is 10000", bomb.String() + "user: *a9": "too large"} {
		if _, err := parseFiles(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDropInsMergeKeyByKey(t *testing.T) {
	const base = `data_dir: /d
gateway: {command: [ours], ready: {tcp: 1}, health: {tcp: 1}}
x-shared: &shared {command: [a], env: {A: 1, B: 2}, health: {tcp: 1}}
services: {web: {<<: *shared, ready: {tcp: 2}}, old: {command: x}}`

	c := mustParse(t, base, "", "services: {old: null, web: {command: [a], env: {A: null, C: 3}, health: {failures: 9}}}")
	same(t, len(c.services), 1)
	same(t, c.services[0].Process.Env, []string{"B=2", "C=3"})
	same(t, *c.services[0].Health, services.Health{Check: services.Check{TCP: "127.0.0.1:1"}, Interval: 10 * time.Second, Timeout: 3 * time.Second, Failures: 9})

	c = mustParse(t, base, "services: {web: {command: [b], ready: {notify_fd: 3}}}")
	same(t, c.services[0].Ready, services.Ready{NotifyFD: 3, Timeout: time.Minute})
	same(t, c.services[0].Health, nil)

	for _, replacement := range []string{"gateway: {command: [theirs]}", "app: /theirs"} {
		c = mustParse(t, base, replacement)
		same(t, c.gateway.Ready.Awaited() || c.gateway.Health != nil, false)
	}
	same(t, mustParse(t, base, "gateway: null").HasGateway(), false)
}

func TestGatewayTemplateIsFilledPerProfile(t *testing.T) {
	c := mustParse(t, `{data_dir: /d, gateway: {env: {P: "{profile}"}, ready: {http: "http://{profile}/", socket: "{socket}"}}}`)
	resolved, err := c.Resolve(identity.Identity{UID: os.Geteuid()})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"one", "two"} {
		spec := resolved.Gateway(name, "/run/"+name)
		same(t, spec.Process.Command, []string{"hermes", "-p", name, "gateway", "run", "--replace"})
		same(t, spec.Process.Env, []string{"P=" + name})
		same(t, *spec.Ready.Check, services.Check{HTTP: "http://" + name + "/", Socket: "/run/" + name})
		same(t, spec.Stop.Timeout, 25*time.Second)
	}
}

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"${SET}/${UNSET}/x":                "value//x",
		"${UNSET:-a b} ${SET:-no}":         "a b value",
		"${UNSET:-${SET:-x}}${SET:-${A}}!": "valuevalue!",
		"$$ $${SET} $SET 5$ {a}":           "$ ${SET} $SET 5$ {a}",
	} {
		got, err := expand(text, testEnv)
		if err != nil || got != want {
			t.Errorf("expand(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestOnlyALoneProgramGetsExec(t *testing.T) {
	for line, want := range map[string]bool{
		"./server --port 80": true, `nginx -g "daemon off;"`: true, "app >/dev/null 2>&1": true, "app $ARGS 'a|b'": true,
		"a; b": false, "a && b": false, "a | b": false, "a &": false, "a\nb": false, "exit 3": false, "exec a": false,
		"A=1 app": false, "$RUN": false, "while :; do :; done": false, "(a)": false, "# note": false,
	} {
		if got := strings.HasPrefix(shellCommand(line)[2], "exec "+line); got != want {
			t.Errorf("%q gets exec: %t, want %t", line, got, want)
		}
	}
}

func TestReadFindsDropInsInNameOrder(t *testing.T) {
	dir := t.TempDir()
	main := filepath.Join(dir, "supervisor.yaml")
	if _, err := Read(main, true, Plainly); err == nil || !strings.Contains(err.Error(), "SUPERVISOR_CONFIG") {
		t.Errorf("a missing file gave %v", err)
	}
	write := func(name string, size int) {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, make([]byte, size), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"supervisor.yaml", "supervisor.d/b.yaml", "supervisor.d/a.YML", "supervisor.d/.c.yaml", "supervisor.d/b.yaml~"} {
		write(name, 0)
	}
	sources, err := Read(main, true, Plainly)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, file := range sources.Files {
		names = append(names, filepath.Base(file.Path))
	}
	same(t, names, []string{"supervisor.yaml", "a.YML", "b.yaml"})

	write("supervisor.d/big.yaml", safefile.Limit+1)
	if _, err := Read(main, true, Plainly); err == nil || !strings.Contains(err.Error(), "big.yaml: larger than the 1 MB limit") {
		t.Errorf("a huge file gave %v", err)
	}
}

// Whatever the files hold, the result is an Error or specs that the machine can run.
func FuzzParse(f *testing.F) {
	f.Add(everyKey, "services: {web: {command: [b], needs: null}}")
	f.Add("data_dir: /d\ngateway: &g {needs: a}\nservices: {a: {<<: [*g], command: '${A:-${B}}'}}", "app: x")
	f.Fuzz(func(t *testing.T, main, dropIn string) {
		c, err := parseFiles(main, dropIn)
		if err != nil {
			if _, typed := errors.AsType[*Error](err); !typed || !strings.HasPrefix(err.Error(), "/c/") {
				t.Fatalf("an error names no file: %v", err)
			}
			return
		}
		var specs []*services.Spec
		for _, s := range c.all() {
			if len(s.Process.Command) == 0 || s.Restart.Policy == "" || s.Logs.Keep < 1 || s.Logs.MaxSizeMB < 1 || CheckName(s.Name) != nil {
				t.Fatalf("accepted %+v", s.Spec)
			}
			if s != c.gateway {
				specs = append(specs, &s.Spec)
			}
		}
		if cycle := services.FindCycle(specs); cycle != nil {
			t.Fatalf("accepted the cycle %q", cycle)
		}
	})
}

func TestAServiceCanExistOnlyIfAVariableIsSet(t *testing.T) {
	const base = "services: {a: {command: x, only_if_set: SET}, b: {command: x, only_if_set: UNSET}}"
	names := func(c *Config) (names []string) {
		for _, s := range c.services {
			names = append(names, s.Name)
		}
		return names
	}
	same(t, names(mustParse(t, base)), []string{"a"})
	same(t, names(mustParse(t, base, "services: {b: {logs: {keep: 1}}}")), []string{"a"})
	same(t, names(mustParse(t, base, "services: {b: {command: mine}}")), []string{"a", "b"})
	for text, problem := range map[string]string{
		`services: {a: {command: x, only_if_set: "${SET}"}}`:          "bare name",
		"services: {a: {command: x, only_if_set: UNSET, restrt: no}}": "unknown key",
		"{data_dir: /d, gateway: {only_if_set: SET}}":                 "every profile has a gateway",
	} {
		if _, err := parseFiles(text); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: got %v, want %q", text, err, problem)
		}
	}
}
