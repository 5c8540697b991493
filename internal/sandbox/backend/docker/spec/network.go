package spec

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/docker/cli/opts"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
)

// attachment is one --network.
type attachment struct {
	name     string
	endpoint network.EndpointSettings
}

func (sp *Spec) addNetwork(value string) error {
	var parsed opts.NetworkOpt
	if err := parsed.Set(value); err != nil {
		return err
	}
	n := parsed.Value()[0]
	if n.Target == "" || slices.ContainsFunc(sp.networks, func(a attachment) bool { return a.name == n.Target }) {
		return fmt.Errorf("%q must name a network, once", value)
	}
	endpoint := network.EndpointSettings{Aliases: n.Aliases, DriverOpts: n.DriverOpts, MacAddress: n.MacAddress, GwPriority: n.GwPriority}
	if n.IPv4Address != "" || n.IPv6Address != "" || len(n.LinkLocalIPs) > 0 {
		endpoint.IPAMConfig = &network.EndpointIPAMConfig{IPv4Address: n.IPv4Address, IPv6Address: n.IPv6Address, LinkLocalIPs: n.LinkLocalIPs}
	}
	sp.networks = append(sp.networks, attachment{n.Target, endpoint})
	return nil
}

func (sp *Spec) setAddress(value string) error {
	address, err := netip.ParseAddr(value)
	if err != nil {
		return fmt.Errorf("%q is not an IP address", value)
	}
	if sp.endpoint.IPAMConfig == nil {
		sp.endpoint.IPAMConfig = &network.EndpointIPAMConfig{}
	}
	if address.Is4() {
		sp.endpoint.IPAMConfig.IPv4Address = value
	} else {
		sp.endpoint.IPAMConfig.IPv6Address = value
	}
	return nil
}

// connect sets the network mode, and returns the endpoints that say more than the mode does.
func (sp *Spec) connect(host *container.HostConfig) *network.NetworkingConfig {
	networks := slices.Clone(sp.networks)
	if len(networks) == 0 {
		networks = []attachment{{name: network.NetworkDefault}}
	}
	host.NetworkMode = container.NetworkMode(networks[0].name)
	first := &networks[0].endpoint
	first.Aliases = slices.Concat(first.Aliases, sp.endpoint.Aliases)
	if sp.endpoint.IPAMConfig != nil {
		first.IPAMConfig = sp.endpoint.IPAMConfig
	}
	if host.NetworkMode.IsUserDefined() {
		first.Links = host.Links
	} else if len(networks) == 1 && first.Aliases == nil && first.IPAMConfig == nil && first.MacAddress == "" && first.DriverOpts == nil {
		return nil
	}
	endpoints := map[string]*network.EndpointSettings{}
	for _, n := range networks {
		endpoints[n.name] = &n.endpoint
	}
	return &network.NetworkingConfig{EndpointsConfig: endpoints}
}
