package spec

import (
	"maps"
	"slices"

	"github.com/docker/docker/api/types/network"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

// filterEgress takes the network device away, and lets sandboxd stand in for the network. It
// comes after the user's flags.
func (sp *Spec) filterEgress(s settings.Settings) error {
	if s.Egress.On() && len(sp.networks) > 0 {
		return s.Errorf("docker_extra_args", "--network cannot be used with terminal.%s (%s), because a sandbox with egress rules has no network device; "+
			"remove the flag, and allow the hosts that the sandbox needs", s.Egress.Key(), s.Source(s.Egress.Key()))
	}
	if sp.filtered = s.FiltersEgress(); !sp.filtered {
		return nil
	}
	h := &sp.host
	if len(h.DNS)+len(h.DNSSearch)+len(h.PortBindings) > 0 || h.PublishAllPorts {
		sp.warn("a sandbox with egress rules has no network device, so --dns, --dns-search and --publish have no effect")
	}
	sp.networks = []attachment{{name: network.NetworkNone}}
	// The dot keeps the host's search domains out, which would be added to each refused name.
	h.DNS, h.DNSSearch, h.PortBindings, h.PublishAllPorts = []string{wire.ResolverAddress}, []string{"."}, nil, false
	// With this, sandboxd listens on 53, 80 and 443 as any user and with no capability.
	sysctls := map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"}
	maps.Copy(sysctls, h.Sysctls)
	h.Sysctls = sysctls
	sp.config.Env = slices.Concat(wire.ProxyEnv(), sp.config.Env)
	return nil
}
