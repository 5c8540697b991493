//go:build e2e

// Package services tests how the supervisor runs services, on the built image.
package services

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

// server listens on the port or the unix socket that it is given, once /opt/data/go exists,
// and answers every request with 200.
const server = `#!/usr/bin/perl
use IO::Socket;
select(undef, undef, undef, 0.02) until -e "/opt/data/go";
my $s = $ARGV[0] =~ m{^/} ? IO::Socket::UNIX->new(Local => $ARGV[0], Listen => 9)
  : IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 9, ReuseAddr => 1);
$SIG{PIPE} = "IGNORE";
while (my $c = $s->accept) { while (<$c>) { last if /^\r?$/ } print $c "HTTP/1.0 200 OK\r\n\r\n"; close $c }
`

// plain returns the options of a container that has these services and no gateways. Naming the
// entrypoint drops the image's default command.
func plain(services string, flags ...string) harness.Options {
	return harness.Options{
		Config: "gateway: null\nservices:\n" + services, Flags: append(flags, "--entrypoint", "/init"),
		Files: map[string]string{"/usr/local/bin/server": server},
	}
}

func contains(t *testing.T, what, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Fatalf("%s lacks %q:\n%s", what, want, text)
		}
	}
}

func TestEachKindOfReadinessHoldsBackItsDependents(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, plain(`
  tcp: {command: server 8001, ready: {tcp: "127.0.0.1:8001", timeout: 3m}}
  http: {command: server 8002, ready: {http: "http://127.0.0.1:8002/", timeout: 3m}}
  socket: {command: server /tmp/s, ready: {http: "http://x/", socket: /tmp/s, timeout: 3m}}
  exec: {command: sleep infinity, ready: {exec: test -e /opt/data/go, timeout: 3m}}
  notify:
    command: until test -e /opt/data/go; do sleep 0.1; done; echo >&5; exec sleep infinity
    ready: {notify_fd: 5, timeout: 3m}
  last: {command: sleep infinity, needs: [tcp, http, socket, exec, notify]}
`))
	for _, name := range []string{"tcp", "http", "socket", "exec"} {
		c.WaitService(t, name, func(s control.Service) bool {
			return s.State == "starting" && strings.Contains(s.Reason, "not ready yet")
		})
	}
	c.Hermes(t, "health").Exits(1).Says("notify is starting", "last is waiting")
	c.Data.Write(t, "go", "")
	c.WaitState(t, "last", "running")
	c.Hermes(t, "health").Prints("healthy")
}

func TestOperatorsCommands(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, plain(`
  web: {command: "trap 'echo got HUP' HUP; echo up; while :; do sleep 0.1; done"}
  off: {command: sleep infinity, enabled: "${OFF:-false}"}
  bad: {command: "seq 30; exit 7", enabled: no, ready: {tcp: 1}}
  misconfigured: {command: exit 78}
  missing: {command: [no-such-program], restart: never}
`))
	first := c.WaitState(t, "web", "running")
	c.WaitLog(t, "up\n")
	c.Hermes(t, "service", "signal", "web", "hup").OK()
	c.WaitLog(t, "got HUP")
	c.Hermes(t, "service", "start", "web", "off").Exits(0).Says("web is running", "off is running")
	if again := c.Service(t, "web"); again.PID != first.PID {
		t.Errorf("a second start replaced pid %d with %d", first.PID, again.PID)
	}
	c.Hermes(t, "service", "restart", "web").OK()
	if after := harness.JSON[control.Service](c.Hermes(t, "service", "status", "web", "--json").Exits(0)); after.PID == first.PID || after.LastExit.Signal != "TERM" {
		t.Errorf("after a restart: %+v", after)
	}
	for range 2 {
		c.Hermes(t, "service", "stop", "web").Prints("web is stopped")
	}
	c.Hermes(t, "service", "status", "web").Exits(3).Says("an operator stopped it")
	c.Hermes(t, "service", "signal", "web", "HUP").Exits(1).Says("not running")
	c.Hermes(t, "service", "start", "wbe").Exits(1).Says(`did you mean "web"?`)
	c.Hermes(t, "service", "start").Exits(2)

	failed := c.Hermes(t, "service", "start", "bad").Exits(1).Says("code 7", "  11\n", "  30")
	if strings.Contains(failed.Stderr, "  10\n") {
		t.Errorf("more than 20 lines are shown:\n%s", failed.Stderr)
	}
	contains(t, "the reason", c.WaitState(t, "misconfigured", "failed").Reason, "78", "bad configuration")
	if missing := c.WaitState(t, "missing", "failed"); missing.LastExit.Code != 127 || !strings.Contains(missing.Reason, "not found on PATH") {
		t.Errorf("a missing program gives %+v", missing)
	}
	c.Hermes(t, "status").Exits(0).Says("Manager: hermes-supervisor (container supervisor)", "misconfigured  failed")

	follower := c.Spawn(t, "hermes", "events", "-f")
	follower.Expect("web: stopping: an operator restarted it")
	c.Hermes(t, "service", "stop", "--no-wait", "off").OK()
	follower.Expect("off: was killed by signal TERM")
	var kinds []string
	for line := range strings.Lines(c.Hermes(t, "events", "--json").OK()) {
		var event control.Event
		if harness.Must(t, json.Unmarshal([]byte(line), &event)); event.Service == "web" {
			kinds = append(kinds, event.Kind)
		}
	}
	if want := []string{"start", "stop", "exit", "start", "stop", "exit"}; !slices.Equal(kinds, want) {
		t.Errorf("the events of web are %q, want %q", kinds, want)
	}
}

func TestFailedOneshotBlocksUntilItSucceeds(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, plain(`
  migrate: {type: oneshot, command: test -e /opt/data/fixed}
  web: {command: sleep infinity, needs: migrate}
`))
	c.WaitState(t, "migrate", "failed")
	c.Hermes(t, "service", "start", "web").Exits(1).Says("needs migrate, which failed")
	c.Data.Write(t, "fixed", "")
	c.Hermes(t, "service", "start", "migrate").Prints("migrate is done")
	c.WaitState(t, "web", "running")
}

func TestEssentialServiceEndsTheContainerInOrder(t *testing.T) {
	t.Parallel()
	const polite = `"trap 'echo $N stops; exit' TERM; echo $N runs; touch /tmp/$N; while :; do sleep 0.1; done", ready: {exec: "test -e /tmp/$N"}`
	result := harness.Run(t, plain(`
  db: {env: {N: db}, command: `+polite+`}
  web: {env: {N: web}, needs: db, command: `+polite+`, finish: "echo web finished with $1"}
  job: {type: oneshot, needs: web, essential: true, command: exit 42}
`)).Exits(42).Says("the essential service job failed")
	if want := "db runs\nweb runs\nweb stops\nweb finished with 0\ndb stops\n"; result.Stdout != want {
		t.Errorf("the output is\n%swant\n%s", result.Stdout, want)
	}
}

func TestServicesGetTheirUserFolderAndEnvironment(t *testing.T) {
	t.Parallel()
	const report = `type: oneshot, command: 'echo "$N $(id -u):$(id -g) $HOME $PWD $A $B $C"'`
	options := plain(`
  own: {` + report + `, workdir: /tmp, env: {N: own, A: spec}, env_file: /secrets/env}
  root: {` + report + `, workdir: /root, env: {N: root}, user: root}
  ids: {` + report + `, workdir: /, env: {N: ids}, user: "1234:99"}
`)
	// Only root can read the file, as with a Docker secret.
	options.Image = harness.Build(t, "FROM "+harness.Image()+"\nCOPY env /secrets/env\nRUN chmod 700 /secrets\n",
		map[string]string{"env": "\uFEFFexport A=file\r\nB='p$ss #1'\r\n"})
	options.Env, options.Command = []string{"A=outer", "B=outer", "C=outer"}, []string{"true"}
	harness.Run(t, options).Exits(0).Says(
		"own 10000:10000 /opt/data /tmp spec p$ss #1 outer\n",
		"root 0:0 /root /root outer outer outer\n",
		"ids 1234:99 / / outer outer outer\n")
}

func TestOwnMessagesCanBeJSON(t *testing.T) {
	t.Parallel()
	options := plain("  job: {type: oneshot, command: exit 3}")
	options.Env, options.Command, options.Data = []string{"SUPERVISOR_LOG_FORMAT=JSON"}, []string{"true"}, harness.BindData(t)
	type message struct{ Level, Service, Message string }
	var messages []message
	for line := range strings.Lines(harness.Run(t, options).Exits(0).Stderr) {
		var m message
		harness.Must(t, json.Unmarshal([]byte(line), &m))
		messages = append(messages, m)
	}
	if want := (message{"warn", "job", "exited with code 3"}); !slices.Contains(messages, want) {
		t.Errorf("%+v is not among %+v", want, messages)
	}
	contains(t, "the supervisor's log", options.Data.Read(t, "logs/supervisor/current"), `"exited with code 3"`)
}
