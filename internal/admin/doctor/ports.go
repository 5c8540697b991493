package doctor

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"hermes-supervisor/internal/admin/metrics"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/dashboard/auth"
	"hermes-supervisor/internal/gateway"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/parse"
)

// server is something of ours that is set to listen on TCP.
type server struct {
	name       string
	host, port string
	profiles   []string
	wanted     bool
	// move and expose say how to give it another port, and how to bind it to every address.
	move, expose string
}

func (s server) at(address string) server {
	s.host, s.port, _ = net.SplitHostPort(address) // Each reader of settings returns a valid one.
	if s.host == "localhost" {
		s.host = "127.0.0.1"
	}
	return s
}

func (s server) clashes(other server) bool {
	everywhere := func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
	return s.port == other.port && (s.host == other.host || everywhere(s.host) || everywhere(other.host))
}

func (e *examiner) checkPorts(context.Context) string {
	servers := slices.Concat(e.dashboardServer(), e.metricsServer(), e.apiServers())
	for i, s := range servers {
		if net.ParseIP(s.host).IsLoopback() {
			e.add(Finding{
				Level: Warning, Profiles: s.profiles, Fix: "if it is to be reached from outside, " + s.expose,
				Message: fmt.Sprintf("%s listens on %s, a loopback address, which a published port does not reach", s.name, net.JoinHostPort(s.host, s.port)),
			})
		}
		// Of several that it clashes with, one that runs matters most.
		at := slices.IndexFunc(servers[:i], func(other server) bool { return other.wanted && s.clashes(other) })
		if at < 0 {
			at = slices.IndexFunc(servers[:i], s.clashes)
		}
		if at >= 0 {
			e.add(clash(servers[at], s))
		}
	}
	if len(servers) == 0 {
		return "no API, dashboard or metrics port is switched on"
	}
	return count(len(servers), "port is", "ports are") + " set, with no clash"
}

func clash(first, second server) Finding {
	f := Finding{
		Level: Broken, Profiles: slices.Concat(first.profiles, second.profiles), Fix: second.move,
		Message: fmt.Sprintf("%s and %s are both set to port %s", first.name, second.name, first.port),
	}
	if !first.wanted || !second.wanted {
		f.Level, f.Message = Warning, f.Message+", so they cannot run at once"
	}
	return f
}

func (e *examiner) apiServers() (servers []server) {
	variables, start := gateway.GatewayVariables, "-p %s gateway start"
	if e.hasService(func(s control.Service) bool { _, is := paths.SandboxProfile(s.Name); return is }) {
		variables, start = gateway.SandboxVariables, "service start sandbox:%s"
	}
	for _, p := range e.profiles {
		if p.env == nil {
			continue
		}
		tcp, err := variables.Load(p.Profile, os.Getenv)
		if err != nil {
			e.addFor(p, explained(e.sandboxFault(), err, "correct that variable"))
		}
		if tcp.Address == "" {
			continue
		}
		where := func(variable string) string {
			if p.Name == profiles.Default && strings.TrimSpace(os.Getenv(variable)) != "" {
				return "the container's environment"
			}
			return p.EnvFile()
		}
		servers = append(servers, server{
			name: "the API of " + p.Name, profiles: []string{p.Name}, wanted: p.wanted(),
			move:   fmt.Sprintf("set another %s in %s, and run %s", variables.Port(), where(variables.Port()), e.command(start, p.Name)),
			expose: "set " + variables.Host() + "=0.0.0.0 in " + where(variables.Host()),
		}.at(tcp.Address))
	}
	return servers
}

func (e *examiner) hasService(match func(control.Service) bool) bool {
	return e.status != nil && slices.ContainsFunc(e.status.Services, match)
}

func (e *examiner) dashboardServer() []server {
	// An image's own dashboard, from an s6 folder, takes the place of ours and has settings of its own.
	if !parse.EnvOn("HERMES_DASHBOARD") || e.hasService(func(s control.Service) bool {
		return s.Name == "dashboard" && strings.HasPrefix(s.Workdir, paths.S6RCCopies)
	}) {
		return nil
	}
	s, err := auth.Load(os.Getenv)
	if err != nil {
		e.add(explained(Broken, fmt.Errorf("the dashboard cannot start: %w", err), "correct the HERMES_DASHBOARD_* variables"))
		return nil
	}
	if s.Exposed() {
		e.add(Finding{
			Level: Warning, Message: "the dashboard has no sign-in, so whoever reaches " + s.Address() + " controls the agents",
			Fix: "set HERMES_DASHBOARD_PASSWORD, and remove HERMES_DASHBOARD_INSECURE",
		})
	}
	return []server{server{
		name: "the dashboard", wanted: true,
		move: "set another HERMES_DASHBOARD_PORT", expose: "set HERMES_DASHBOARD_HOST=0.0.0.0 and HERMES_DASHBOARD_PASSWORD",
	}.at(s.Address())}
}

func (e *examiner) metricsServer() []server {
	text := os.Getenv(metrics.AddressVariable)
	if strings.TrimSpace(text) == "" {
		return nil
	}
	address, err := metrics.ParseAddress(text)
	if err != nil {
		e.add(explained(Broken, err, "correct "+metrics.AddressVariable))
		return nil
	}
	return []server{server{
		name: "the metrics service", wanted: true,
		move: "set another port in " + metrics.AddressVariable, expose: "leave the host out of " + metrics.AddressVariable,
	}.at(address)}
}
