package rules

import (
	"iter"
	"net/netip"
	"slices"
)

// Policy is a profile's rules. The zero Policy allows nothing.
type Policy struct {
	Allow, Deny []Rule
	Secrets     []Secret
}

// Secret names a variable, and the hosts that get its value. Those are allowed.
type Secret struct {
	Name  string
	Hosts []Rule
}

// Verdict is the outcome of a decision.
type Verdict int

// The verdicts.
const (
	NotListed Verdict = iota // No rule allows it.
	Denied                   // A rule of egress_deny matches.
	NotPublic                // A rule allows the target, but does not reach an address of this scope.
	Allowed
)

// Decision is a verdict and its ground.
type Decision struct {
	Verdict Verdict
	// Rule decided. It is zero for NotListed.
	Rule Rule
	// Secret is set if the rule is one of that secret's hosts.
	Secret string
	// Addr is the address that was judged, if any.
	Addr netip.Addr
}

// Allowed reports whether the verdict is Allowed.
func (d Decision) Allowed() bool { return d.Verdict == Allowed }

// Decide judges a target before it is looked up. An allowed name may be resolved, and each of its
// addresses must then pass DecideAddress.
func (p Policy) Decide(t Target) Decision {
	if t.Addr.IsValid() {
		return p.DecideAddress(t, t.Addr)
	}
	if rule, denied := p.denial(t); denied {
		return Decision{Verdict: Denied, Rule: rule}
	}
	var best Decision
	for secret, rule := range p.allowing(t) {
		if !best.Allowed() || rule.isExactName() && !best.Rule.isExactName() {
			best = Decision{Verdict: Allowed, Rule: rule, Secret: secret}
		}
	}
	return best
}

// DecideAddress judges the address that is about to be dialled for a target.
func (p Policy) DecideAddress(t Target, addr netip.Addr) Decision {
	if !addr.IsValid() {
		return Decision{}
	}
	direct := Target{Addr: addr.WithZone(""), Port: t.Port}
	if rule, denied := p.denial(t, direct, Target{Addr: carried(direct.Addr), Port: t.Port}); denied {
		return Decision{Verdict: Denied, Rule: rule, Addr: addr}
	}
	scope, refusal := ScopeOf(addr), Decision{Addr: addr}
	for secret, rule := range p.allowing(t) {
		if scope == Public || scope == Private && rule.isExactName() {
			return Decision{Allowed, rule, secret, addr}
		}
		refusal = Decision{NotPublic, rule, secret, addr}
	}
	if refusal.Verdict == NotPublic {
		for secret, rule := range p.allowing(direct) {
			if rule.addresses.IsValid() {
				return Decision{Allowed, rule, secret, addr}
			}
		}
	}
	return refusal
}

func (p Policy) denial(targets ...Target) (Rule, bool) {
	for _, rule := range p.Deny {
		if slices.ContainsFunc(targets, rule.denies) {
			return rule, true
		}
	}
	return Rule{}, false
}

// allowing yields the rules that allow a target, each with its secret's name if it has one.
func (p Policy) allowing(t Target) iter.Seq2[string, Rule] {
	return func(yield func(string, Rule) bool) {
		for _, list := range append([]Secret{{Hosts: p.Allow}}, p.Secrets...) {
			for _, rule := range list.Hosts {
				if rule.allows(t) && !yield(list.Name, rule) {
					return
				}
			}
		}
	}
}

// Overrules returns the deny rule, if there is one, that leaves nothing of an allow rule.
func (p Policy) Overrules(allow Rule) (Rule, bool) {
	for _, deny := range p.Deny {
		// A wildcard is matched as if it were a name, which only a wider wildcard or itself does.
		host := deny.matchesHost(Target{Name: allow.name, Addr: allow.addresses.Addr()}) && deny.addresses.Bits() <= allow.addresses.Bits()
		if host && (deny.port == 0 || deny.port == allow.port) {
			return deny, true
		}
	}
	return Rule{}, false
}

// DeniesAddresses reports whether a name could be refused for its address by a rule of egress_deny.
func (p Policy) DeniesAddresses() bool {
	return slices.ContainsFunc(p.Deny, func(rule Rule) bool { return rule.addresses.IsValid() })
}

// Ports lists the ports that the allow rules for a name have, and says whether one has any port.
func (p Policy) Ports(name string) (ports []uint16, anyPort bool) {
	for _, rule := range p.allowing(Target{Name: name}) {
		if anyPort = anyPort || rule.anyPort; rule.port == 0 {
			ports = append(ports, HTTP, HTTPS)
		} else {
			ports = append(ports, rule.port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports), anyPort
}

// SecretsFor names the secrets that a request to a target gets. Without TLS, only a host that is
// written http://HOST gets one.
func (p Policy) SecretsFor(t Target, overTLS bool) (names []string) {
	for secret, rule := range p.allowing(t) {
		if secret != "" && (overTLS || rule.plain) && !slices.Contains(names, secret) {
			names = append(names, secret)
		}
	}
	return names
}
