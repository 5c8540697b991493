package rules

import (
	"net/netip"
	"slices"
	"sync"
)

// Scope says which rules can lead to an address.
type Scope int

// The scopes. Each is reached by fewer rules than the one before.
const (
	// Public addresses are reached by any rule.
	Public Scope = iota
	// Private ones are reached by an exact name, or a rule for the address.
	Private
	// Local ones belong to this machine or its link, and are reached only by a rule for the address.
	Local
)

func (s Scope) String() string {
	return [...]string{Public: "public", Private: "private", Local: "loopback or link-local"}[s]
}

type ranges struct{ local, private, globalV6, nat64, sixToFour []netip.Prefix }

var known = sync.OnceValue(func() ranges {
	list := func(texts ...string) (all []netip.Prefix) {
		for _, text := range texts {
			all = append(all, netip.MustParsePrefix(text))
		}
		return all
	}
	return ranges{
		local: list(
			"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "255.255.255.255/32", "::/96", "fe80::/10", "ff00::/8",
			// Some clouds serve a machine's credentials here, and not at a link-local address.
			"100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32", "fd00:ec2::/32", "fd20:ce::254/128"),
		private: list(
			"10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16",
			"198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4", "2001::/23", "2001:db8::/32", "3fff::/20"),
		globalV6: list("2000::/3"), nat64: list("64:ff9b::/96"), sixToFour: list("2002::/16"),
	}
})

func within(list []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(list, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// carried returns the IPv4 address that an IPv6 one leads to, or else the address itself.
func carried(addr netip.Addr) netip.Addr {
	switch bytes := addr.As16(); {
	case within(known().nat64, addr):
		return netip.AddrFrom4([4]byte(bytes[12:]))
	case within(known().sixToFour, addr):
		return netip.AddrFrom4([4]byte(bytes[2:]))
	}
	return addr.Unmap()
}

// ScopeOf classifies an address.
func ScopeOf(addr netip.Addr) Scope {
	inner := carried(addr)
	switch {
	case !addr.IsValid() || addr.Zone() != "" || within(known().local, inner):
		return Local
	// On a network without IPv4, every public name resolves to a NAT64 address.
	case inner != addr && !within(known().nat64, addr):
		return Private
	case within(known().private, inner) || inner.Is6() && !within(known().globalV6, inner):
		return Private
	}
	return Public
}
