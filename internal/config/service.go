package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/text/parse"
)

// service reads the keys of one service over the defaults in s.
func (d *decoder) service(n *node, s *service) {
	where := fmt.Sprintf("service %q", s.Name)
	s.Oneshot = n.child("schedule") != nil
	d.fields(n, where, []field{
		{"type", func(n *node) { s.Oneshot = d.choice(n, "longrun", "oneshot") == "oneshot" }},
		{"command", func(n *node) { s.Process.Command, s.commandAt = d.command(n), n.at }},
		{"user", func(n *node) { s.user, s.userAt = d.word(n), n.at }},
		{"workdir", func(n *node) { s.Process.Dir = d.path(n) }},
		{"env", func(n *node) { s.Process.Env = d.env(n) }},
		{"env_file", func(n *node) { s.Process.EnvFile, s.envFileAt = d.path(n), n.at }},
		{"clean_env", func(n *node) { s.Process.CleanEnv = d.flag(n) }},
		{"needs", func(n *node) { s.Needs, s.needsAt = d.names(n) }},
		{"after", func(n *node) { s.After, s.afterAt = d.names(n) }},
		{"pipe_to", func(n *node) { s.PipeTo, s.pipeToAt = d.word(n), n.at }},
		{"enabled", func(n *node) { s.Enabled = d.flag(n) }},
		{"only_if_set", func(n *node) { s.absent = d.unset(n) }},
		{"essential", func(n *node) { s.Essential = d.flag(n) }},
		{"restart", func(n *node) { s.Restart.Policy = services.Policy(d.choice(n, "always", "on-failure", "never")) }},
		{"give_up_after", func(n *node) { s.Restart.GiveUpAfter = d.number(n, 1, 1_000_000) }},
		{"ready", func(n *node) { s.Ready = d.ready(n) }},
		{"health", func(n *node) { s.Health = d.health(n) }},
		{"stop", func(n *node) { d.stop(n, &s.Spec) }},
		{"finish", func(n *node) { s.Finish = d.finish(n) }},
		{"profile", func(n *node) { s.Process.Profile = parsed(d, n, profiles.CleanName) }},
		{"schedule", func(*node) {}}, {"timezone", func(*node) {}}, {"catch_up", func(*node) {}}, // schedule reads these.
		{"logs", func(n *node) { d.logs(n, &s.Logs) }},
	})
	if !s.Oneshot {
		s.Restart.Policy = cmp.Or(s.Restart.Policy, services.Always)
		return
	}
	if s.Restart.Policy = cmp.Or(s.Restart.Policy, services.Never); s.Restart.Policy == services.Always {
		d.fail(n.child("restart").at, "a oneshot cannot restart always; use on-failure or never, or make it a longrun")
	}
	if s.Ready.Awaited() {
		d.fail(n.child("ready").at, "a oneshot is ready when it exits with 0; keep only the timeout here")
	}
	if s.Health != nil {
		d.fail(n.child("health").at, "a oneshot does not keep running, so it cannot have a health check")
	}
}

// command reads a list as argv, and leaves a string to the shell, variables included.
func (d *decoder) command(n *node) []string {
	var argv []string
	switch n.kind {
	case textNode:
		if strings.TrimSpace(n.text) != "" {
			argv = shellCommand(n.text)
		}
	case listNode:
		for _, item := range n.items {
			argv = append(argv, d.text(item))
		}
	case mapNode, nullNode:
		d.fail(n.at, "%s: expected a string for the shell or a list of arguments; quote a line that holds \": \"", n.key)
		return nil
	}
	if len(argv) == 0 || (argv[0] == "" && n.items[0].kind == textNode) {
		d.fail(n.at, "%s: it names no program", n.key)
		return nil
	}
	return argv
}

func (d *decoder) env(n *node) []string {
	if n.kind == listNode {
		d.fail(n.at, "env: write each variable as `NAME: value`, not as a list")
		return nil
	}
	var env []string
	if d.is(n, mapNode) {
		for _, e := range n.entries {
			if e.key == "" || strings.ContainsAny(e.key, "= \x00") {
				d.fail(e.at, "env: write each variable as `NAME: value`; a name holds no = or space")
			}
			env = append(env, e.key+"="+d.text(e.value))
		}
	}
	slices.Sort(env) // Moving a line is no reason for a restart.
	return env
}

// unset reads a variable's name, and reports whether that variable is missing or blank.
func (d *decoder) unset(n *node) bool {
	if n.kind == textNode && (n.text == "" || strings.TrimFunc(n.text, inVariableName) != "") {
		d.fail(n.at, "%s: write the bare name of a variable, without $ or braces", n.key)
	}
	return strings.TrimSpace(d.getenv(d.word(n))) == ""
}

// names reads one service's name, or a list of them.
func (d *decoder) names(n *node) (names []string, at []place) {
	seen := make(map[string]bool)
	for _, item := range listOf(n) {
		if name := d.word(item); name != "" && !seen[name] {
			seen[name] = true
			names, at = append(names, name), append(at, item.at)
		}
	}
	return names, at
}

func (d *decoder) ready(n *node) services.Ready {
	ready := services.Ready{Timeout: 60 * time.Second}
	check := d.check(n, "ready",
		field{"notify_fd", func(n *node) { ready.NotifyFD = d.number(n, 3, 255) }},
		field{"timeout", func(n *node) { ready.Timeout = d.duration(n) }})
	if ready.Check = check; check != nil && ready.NotifyFD != 0 {
		d.fail(n.at, "ready: use only one of tcp, http, exec and notify_fd")
	}
	return ready
}

func (d *decoder) health(n *node) *services.Health {
	health := &services.Health{Interval: 10 * time.Second, Timeout: 3 * time.Second, Failures: 3}
	before := len(d.list)
	check := d.check(n, "health",
		field{"interval", func(n *node) { health.Interval = d.period(n) }},
		field{"timeout", func(n *node) { health.Timeout = d.period(n) }},
		field{"failures", func(n *node) { health.Failures = d.number(n, 1, 1000) }})
	if check != nil {
		health.Check = *check
	} else if len(d.list) == before {
		d.fail(n.at, "health: say how to check, with tcp, http or exec")
	}
	return health
}

// check reads the keys that readiness and health share, along with more. It is nil if there is none.
func (d *decoder) check(n *node, where string, more ...field) *services.Check {
	var check services.Check
	kinds := 0
	d.fields(n, where, append([]field{
		{"tcp", func(n *node) { check.TCP, kinds = parsed(d, n, tcpAddress), kinds+1 }},
		{"http", func(n *node) { check.HTTP, kinds = parsed(d, n, httpURL), kinds+1 }},
		{"exec", func(n *node) { check.Exec, kinds = d.command(n), kinds+1 }},
		{"socket", func(n *node) { check.Socket = d.word(n) }},
	}, more...))
	switch {
	case kinds > 1:
		d.fail(n.at, "%s: use only one of tcp, http and exec; a drop-in removes the other with null", where)
	case check.Socket != "" && n.child("http") == nil:
		d.fail(n.at, "%s: socket goes with http, as in {http: \"http://app/health\", socket: /run/app.sock}", where)
	case kinds == 1:
		return &check
	}
	return nil
}

// tcpAddress reads host:port, or a bare port on the loopback address.
func tcpAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = "", text
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", fmt.Errorf("%q is not an address; write it like 127.0.0.1:8080", text)
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

func httpURL(text string) (string, error) {
	u, err := url.Parse(strings.ReplaceAll(text, profileMark, "profile"))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return "", errors.New("it is not a URL; write it like http://127.0.0.1:8080/health")
	}
	return text, nil
}

func (d *decoder) stop(n *node, s *services.Spec) {
	d.fields(n, "stop", []field{
		{"signal", func(n *node) { s.Stop.Signal = parsed(d, n, parse.Signal) }},
		{"timeout", func(n *node) { s.Stop.Timeout = d.duration(n) }},
		{"last", func(n *node) { s.Stop.Last = d.flag(n) }},
		{"keep_group", func(n *node) { s.Process.KeepGroup = d.flag(n) }},
	})
}

func (d *decoder) finish(n *node) *services.Finish {
	finish := &services.Finish{Timeout: 5 * time.Second}
	command := n
	if n.kind == mapNode {
		command = n.child("command")
		d.fields(n, "finish", []field{
			{"command", func(*node) {}},
			{"timeout", func(n *node) { finish.Timeout = d.period(n) }},
			{"give_up_code", func(n *node) { finish.GiveUpCode = d.number(n, 1, 255) }},
		})
	}
	if command == nil {
		d.fail(n.at, "finish: it has no command")
	} else if finish.Command = d.command(command); command.kind == textNode {
		finish.Command = append(finish.Command, "finish") // The shell's $0, so that the exit code is $1.
	}
	return finish
}

func (d *decoder) logs(n *node, logs *services.Logs) {
	d.fields(n, "logs", []field{
		{"max_size", func(n *node) { logs.MaxSizeMB = parsed(d, n, megabytes) }},
		{"keep", func(n *node) { logs.Keep = d.number(n, 1, 100_000) }},
		{"console", func(n *node) { logs.Console = d.flag(n) }},
	})
}
