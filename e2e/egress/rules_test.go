//go:build e2e

package egress_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/testutil/check"
)

// get prints a URL's body, or the error, by Python's urllib. It uses the proxy unless direct comes before it.
const (
	get = `python3 -c '
import ssl, sys, urllib.request as u
try: print(u.urlopen(sys.argv[1], context=ssl.create_default_context(cafile="/workspace/test-ca.pem"), timeout=30).read().decode(), end="")
except Exception as e: print("failed:", e)' `
	direct = "no_proxy='*' "
)

// talk sends a line over plain TCP, and prints the one that comes back.
func talk(host string, port int) string {
	return fmt.Sprintf(`(exec 3<>/dev/tcp/%s/%d && echo ping >&3 && head -n1 <&3)`, host, port)
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

// notices returns our lines in a command's stderr.
func notices(result harness.Result) (lines []string) {
	for line := range strings.Lines(result.Stderr) {
		if strings.HasPrefix(line, "hermes: ") {
			lines = append(lines, line)
		}
	}
	return lines
}

func (r *rig) awaitRecord(t *testing.T, what string, wanted func(audit.Record) bool) {
	t.Helper()
	harness.Eventually(t, "the audit record has "+what, func() (found bool) {
		for line := range strings.Lines(r.Hermes(t, "audit", "--kind", "connect", "--json").OK()) {
			var record audit.Record
			found = found || json.Unmarshal([]byte(line), &record) == nil && wanted(record)
		}
		return found
	})
}

func TestRules(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.serveTCP(t, 7000, echo)
	s.serveTCP(t, 7001, echo)
	s.point("gone.example.test", netip.Addr{})
	rules := `egress_allow: [web.example.test, gone.example.test, "*.wild.example.test", "db.example.test:7000", "any.example.test:*", "` + s.address.String() + `:8080"]`
	r := s.start(t, "tools", rules, harness.Options{})
	id := r.sandboxID(t)

	t.Run("there is no device", func(t *testing.T) {
		check.Equal(t, harness.Docker(t, "inspect", "--format", "{{.HostConfig.NetworkMode}}", id).OK(), "none")
	})
	t.Run("an allowed host is reached with and without the proxy", func(t *testing.T) {
		for _, line := range []string{get + "https://web.example.test", get + "http://web.example.test", direct + get + "https://web.example.test", direct + get + "http://web.example.test"} {
			result := r.sh(t, line)
			check.Equal(t, result.OK()+result.Stderr, "hello from web.example.test")
		}
		r.sh(t, get+"http://"+s.address.String()+":8080").Says("hello from")
		check.Equal(t, r.sh(t, talk("db.example.test", 7000)+"; "+talk("any.example.test", 7001)).OK(), "ping\nping")
		r.awaitRecord(t, "the connection", func(record audit.Record) bool {
			return record.Rule == "db.example.test:7000" && !record.Denied() && record.BytesSent != nil && *record.BytesSent == 5 && *record.BytesReceived == 5
		})
	})
	t.Run("another host is refused with one notice, and never looked up", func(t *testing.T) {
		result := r.sh(t, get+"https://other.example.test; "+direct+get+"http://other.example.test; getent hosts other.example.test")
		check.Contains(t, result.Stdout, "403 Forbidden: egress to other.example.test was refused", "egress allow other.example.test", "Name or service not known")
		check.Equal(t, len(notices(result)), 1)
		check.Contains(t, result.Stderr, "egress allow other.example.test")
		check.Equal(t, s.saw(&s.lookups, "other"), false)
		check.Equal(t, r.sh(t, "getent hosts $(hostname)").Exits(0).Stderr, "")
		r.awaitRecord(t, "the lookup", func(record audit.Record) bool {
			return record.Host == "other.example.test" && record.Port == 0 && record.Denied()
		})
	})
	t.Run("the notice names the rule that is missing", func(t *testing.T) {
		r.sh(t, talk("web.example.test", 22)).Says("egress allow web.example.test:22")
		r.sh(t, get+"http://a.wild.example.test").Says("is a private address", "egress allow a.wild.example.test")
		r.sh(t, direct+get+"https://gone.example.test").Says("gone.example.test:443 is allowed, but cannot be reached", "no such host")
		check.Equal(t, s.saw(&s.requests, "wild"), false)
	})
	t.Run("only the command that tried is told", func(t *testing.T) {
		bystander := r.Spawn(t, "hermes", "sandbox", "exec", "--", "echo up; until [ -e /tmp/done ]; do sleep 0.1; done")
		bystander.Expect("up")
		r.awaitJobOutput(t, r.job(t, "getent hosts job.example.test"), "hermes: egress to job.example.test was refused")
		r.sh(t, "touch /tmp/done").OK()
		check.Equal(t, bystander.Wait().Stderr, "")
	})
	t.Run("ports 80 and 443 stay free on 127.0.0.1", func(t *testing.T) {
		r.python(t, "import socket\nfor port in 80, 443: socket.create_server(('127.0.0.1', port))").OK()
	})
	t.Run("an edit holds in the same container, and closes connections", func(t *testing.T) {
		r.Hermes(t, "egress", "check", "new.example.test:7000").Exits(1).Says("no rule allows it")
		check.Equal(t, r.Hermes(t, "egress", "allow", "new.example.test:7000").Exits(0).Stderr, "")
		r.Hermes(t, "egress", "check", "new.example.test:7000").Exits(0).Says("has the rule new.example.test:7000")
		r.Hermes(t, "egress", "list").Says("new.example.test:7000", "*.wild.example.test")
		hold := `exec 3<>/dev/tcp/%s/7000; echo open >&3; cat <&3; echo closed`
		closing, staying := r.job(t, fmt.Sprintf(hold, "new.example.test")), r.job(t, fmt.Sprintf(hold, "db.example.test"))
		r.awaitJobOutput(t, closing, "open")
		r.awaitJobOutput(t, staying, "open")
		r.Hermes(t, "egress", "deny", "new.example.test").OK()
		r.awaitJobOutput(t, closing, "closed")
		r.Hermes(t, "sandbox", "job", "logs", closing).Says("terminal.egress_deny has the rule new.example.test")
		check.Equal(t, r.Hermes(t, "sandbox", "job", "logs", staying).OK(), "open")

		r.configure(t, "egress_allow: [db.example.test:7000,\n  web.example.test:99999]")
		r.sh(t, "true").Exits(125).Says("config.yaml:3", "1 to 65535")
		r.awaitRecord(t, "the end of the connection that was still allowed", func(record audit.Record) bool {
			return record.Host == "db.example.test" && strings.Contains(record.Error, "until the settings are mended")
		})
		r.Hermes(t, "egress", "remove", "web.example.test:99999").OK()
		r.awaitJobOutput(t, staying, "closed")
		check.Equal(t, r.sandboxID(t), id)
		r.configure(t, rules)
	})
	t.Run("the network comes back with no command after sandboxd is killed", func(t *testing.T) {
		r.sh(t, "kill -9 $PPID; sleep 60").Exits(125)
		harness.Eventually(t, "a process reaches its host", func() bool {
			return harness.Docker(t, "exec", id, "bash", "-c", talk("db.example.test", 7000)).Stdout == "ping\n"
		})
	})
	t.Run("a job has no network without a server, and gets it back from the next", func(t *testing.T) {
		r.job(t, "while sleep 0.1; do "+talk("db.example.test", 7000)+" >/tmp/try 2>&1; mv /tmp/try /tmp/last; done")
		reaches := func() bool { return harness.Docker(t, "exec", id, "cat", "/tmp/last").Stdout == "ping\n" }
		harness.Eventually(t, "the job reaches its host", reaches)
		r.Hermes(t, "gateway", "stop").OK()
		harness.Eventually(t, "the job has no network", func() bool { return !reaches() })
		// With no server, a command's own process carries its connections.
		check.Equal(t, r.sh(t, talk("db.example.test", 7000)).OK(), "ping")
		r.Hermes(t, "sandbox", "exec", "--background", "--", "true").Says("the job has no network until the gateway runs")
		harness.Eventually(t, "the job has no network again", func() bool { return !reaches() })
		r.Hermes(t, "gateway", "start").OK()
		harness.Eventually(t, "the job reaches its host again", reaches)
	})
}

// The sandbox is not root's here, and has no bash and no glibc. Its server runs beside a gateway that is stopped.
func TestTheFirstRuleReplacesTheSandboxAndKeepsItsServerUp(t *testing.T) {
	t.Parallel()
	s, data := newSite(t), harness.BindData(t)
	data.Write(t, "gateway_state.json", `{"desired_state": "stopped"}`)
	r := s.start(t, "busybox", "docker_run_as_host_user: true, lifetime_seconds: 1, docker_network: false", harness.Options{Data: data, Config: "gateway: {command: [sleep, infinity]}"})
	r.Hermes(t, "egress", "allow", "web.example.test").Says("terminal.docker_network is false")
	check.Equal(t, r.sh(t, "env | grep -ci proxy").Stdout, "0\n")

	r.configure(t, "docker_run_as_host_user: true, lifetime_seconds: 1, docker_extra_args: [--network, "+s.network+"]")
	r.Hermes(t, "egress", "allow", "web.example.test").Exits(1).Says("nothing was changed", "--network cannot be used")
	r.configure(t, "docker_run_as_host_user: true, lifetime_seconds: 1")
	r.sh(t, "true").OK()
	before := r.sandboxID(t)
	r.Hermes(t, "egress", "allow", "https://Web.Example.Test/docs").Says("Allowed web.example.test", "this is the first rule", "will replace its sandbox")

	// No command or job is running when this connects, and the link would have been closed as idle.
	r.sh(t, "(sleep 3; wget -qO- http://web.example.test; wget -Y off -qO- http://web.example.test; echo end) >/tmp/late 2>&1 &").OK()
	after := r.sandboxID(t)
	check.Equal(t, after == before, false)
	var late string
	harness.Eventually(t, "the process that was left behind ends", func() bool {
		late = harness.Docker(t, "exec", after, "cat", "/tmp/late").Stdout
		return strings.HasSuffix(late, "end\n")
	})
	check.Equal(t, late, strings.Repeat("hello from web.example.test\n", 2)+"end\n")
}
