package rules

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// Rule is one entry of egress_allow, egress_deny or a secret's hosts. Rules that are written
// differently and mean the same are equal. The zero Rule matches nothing.
type Rule struct {
	// name is a name, "*." and a name, or "*". It is empty if the rule is for addresses.
	name      string
	addresses netip.Prefix
	// port is 0 if none is written, or with anyPort.
	port    uint16
	anyPort bool
	// plain marks a secret's host that is written http://HOST.
	plain bool
}

// Any returns the rule "*".
func Any() Rule { return Rule{name: "*"} }

// Parse reads a rule. Of a URL it takes the host, and the port if one is written.
func Parse(text string) (Rule, error) {
	rule, _, err := parse(text)
	if err != nil {
		return Rule{}, fmt.Errorf("%.80q is not a rule: %w", text, err)
	}
	return rule, nil
}

// ParseSecretHost reads a host that gets a secret.
func ParseSecretHost(text string) (Rule, error) {
	rule, scheme, err := parse(text)
	if err == nil && (rule.name == "*" || rule.anyPort || rule.name == "" && !rule.addresses.IsSingleIP()) {
		err = errors.New("that is too wide; name the host, such as api.example.com, *.example.com or git.example.com:8443")
	}
	if err != nil {
		return Rule{}, fmt.Errorf("%.80q is not a host for a secret: %w", text, err)
	}
	rule.plain = scheme == "http"
	return rule, nil
}

// ParsePasted reads a target as people type it: HOST, HOST:PORT or a URL. Without a port it has that of the URL's scheme, or 443.
func ParsePasted(text string) (Target, error) {
	rule, scheme, err := parse(text)
	t, one := rule.Example()
	if err == nil && (!one || rule.anyPort) {
		err = errors.New("name one host, and at most one port")
	}
	if err != nil {
		return Target{}, fmt.Errorf("%.80q is not a host: %w", text, err)
	}
	t.Port = cmp.Or(t.Port, map[string]uint16{"http": HTTP, "ws": HTTP, "ssh": ssh, "git+ssh": ssh}[scheme], HTTPS)
	return t, nil
}

func parse(text string) (rule Rule, scheme string, err error) {
	if text = strings.TrimSpace(text); len(text) > maxText {
		return rule, "", errors.New("it is too long")
	}
	if before, rest, isURL := strings.Cut(text, "://"); isURL && !strings.ContainsFunc(before, notInScheme) {
		if end := strings.IndexAny(rest, `/?#\`); end >= 0 {
			rest = rest[:end]
		}
		scheme, text = strings.ToLower(before), rest[strings.LastIndexByte(rest, '@')+1:]
	}
	switch {
	case strings.ContainsAny(text, ", \t"):
		return rule, "", errors.New("write each host as an item of its own, such as [example.com, example.org]")
	case strings.Contains(text, "@"):
		return rule, "", errors.New("leave out the user; for git over SSH, write HOST:22")
	}
	host, port, hasPort := cutPort(text)
	if rule, err = parseHost(host); err != nil || !hasPort {
		return rule, scheme, err
	}
	if rule.anyPort = port == "*"; !rule.anyPort {
		rule.port, err = parsePort(port)
	}
	return rule, scheme, err
}

func notInScheme(c rune) bool {
	return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && c != '+'
}

func parseHost(host string) (Rule, error) {
	domain, wildcard := strings.CutPrefix(host, "*.")
	switch {
	case host == "*":
		return Any(), nil
	case strings.Contains(domain, "*"):
		return Rule{}, errors.New("* stands alone or for the first part of a name, as in *.example.com")
	case strings.HasPrefix(host, "."):
		return Rule{}, errors.New("for subdomains, write *.example.com")
	case wildcard:
		name, err := cleanName(domain)
		return Rule{name: "*." + name}, err
	case strings.Contains(host, "/"):
		prefix, err := netip.ParsePrefix(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]"))
		if err != nil {
			return Rule{}, errors.New("a rule is for a whole host, and has no path; a range of addresses is written as 10.0.0.0/24")
		}
		return addressRule(prefix), nil
	}
	target, err := NewTarget(host, 0)
	if target.Addr.IsValid() {
		return addressRule(netip.PrefixFrom(target.Addr, target.Addr.BitLen())), nil
	}
	return Rule{name: target.Name}, err
}

func addressRule(prefix netip.Prefix) Rule {
	const mappingBits = 96
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappingBits)
	}
	return Rule{addresses: prefix}
}

// String returns the rule in its plainest spelling. It is empty for the zero Rule.
func (r Rule) String() string {
	text := r.name
	if r.addresses.IsSingleIP() {
		text = r.addresses.Addr().String()
	} else if r.addresses.IsValid() {
		text = r.addresses.String()
	}
	if r.addresses.Addr().Is6() && (r.port != 0 || r.anyPort || r.plain) {
		text = "[" + text + "]"
	}
	if r.anyPort {
		text += ":*"
	} else if r.port != 0 {
		text += ":" + strconv.Itoa(int(r.port))
	}
	if r.plain {
		text = "http://" + text
	}
	return text
}

// Example returns a target that the rule matches, if it is for one host.
func (r Rule) Example() (Target, bool) {
	if r.addresses.IsSingleIP() {
		return Target{Addr: r.addresses.Addr(), Port: r.port}, true
	}
	return Target{Name: r.name, Port: r.port}, r.isExactName()
}

func (r Rule) isExactName() bool { return r.name != "" && r.name[0] != '*' }

func (r Rule) matchesHost(t Target) bool {
	if t.Addr.IsValid() {
		return r.name == "*" || r.addresses.Contains(t.Addr.Unmap())
	}
	if suffix, wildcard := strings.CutPrefix(r.name, "*"); wildcard {
		return t.Name != "" && strings.HasSuffix(t.Name, suffix)
	}
	return t.Name != "" && t.Name == r.name
}

// allows is how a rule of egress_allow matches. A lookup is allowed if any port is.
func (r Rule) allows(t Target) bool {
	return r.matchesHost(t) && (t.Port == 0 || r.anyPort || r.port == t.Port || r.port == 0 && t.IsWeb())
}

// denies is how a rule of egress_deny matches. A lookup is denied if every port is.
func (r Rule) denies(t Target) bool {
	return r.matchesHost(t) && (r.port == 0 || r.port == t.Port)
}
