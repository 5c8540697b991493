package rules

import (
	"errors"
	"flag"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hermes-supervisor/internal/testutil/check"
)

// TestMain seeds the property test. -rapid.seed on the command line wins.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

func list(t testing.TB, texts string) (all []Rule) {
	for text := range strings.FieldsSeq(texts) {
		rule, err := Parse(text)
		check.Must(t, err)
		all = append(all, rule)
	}
	return all
}

const public = "93.184.215.14"

func TestDecisions(t *testing.T) {
	for _, c := range []struct {
		allow, deny, target, address string
		verdict                      Verdict
		rule                         string
	}{
		{"", "", "example.com:443", "", NotListed, ""},
		{"example.com", "", "EXAMPLE.com.:80", public, Allowed, "example.com"},
		{"example.com", "", "example.com:22", "", NotListed, ""},
		{"example.com", "", "www.example.com:443", "", NotListed, ""},
		{"example.com", "", public + ":443", "", NotListed, ""},
		{"example.com", "", "example.com:443", "10.0.0.5", Allowed, "example.com"},
		{"example.com", "", "example.com:443", "127.0.0.1", NotPublic, "example.com"},
		{"example.com 127.0.0.1", "", "example.com:443", "127.0.0.1", Allowed, "127.0.0.1"},
		{"example.com 127.0.0.1:22", "", "example.com:443", "127.0.0.1", NotPublic, "example.com"},
		{"example.com:22", "", "example.com:22", public, Allowed, "example.com:22"},
		{"example.com:22", "", "example.com:443", "", NotListed, ""},
		{"example.com:22", "", "example.com", "", Allowed, "example.com:22"},
		{"example.com:*", "", "example.com:5432", "10.0.0.5", Allowed, "example.com:*"},
		{"*.example.com", "", "a.b.example.com:443", public, Allowed, "*.example.com"},
		{"*.example.com", "", "example.com:443", "", NotListed, ""},
		{"*.example.com", "", "badexample.com:443", "", NotListed, ""},
		{"*.example.com", "", "a.example.com:443", "10.0.0.5", NotPublic, "*.example.com"},
		{"*.example.com a.example.com", "", "a.example.com:443", "10.0.0.5", Allowed, "a.example.com"},
		{"*.example.com 10.0.0.0/24", "", "a.example.com:443", "10.0.0.5", Allowed, "10.0.0.0/24"},
		{"*", "", public + ":443", "", Allowed, "*"},
		{"*", "", "example.com:22", "", NotListed, ""},
		{"*", "", "10.0.0.5:80", "", NotPublic, "*"},
		{"10.0.0.0/24", "", "10.0.0.5:80", "", Allowed, "10.0.0.0/24"},
		{"10.0.0.0/24", "", "10.0.0.5:5432", "", NotListed, ""},
		{"10.0.0.0/24", "", "example.com:80", "", NotListed, ""},
		{"10.0.0.5:5432", "", "[::ffff:10.0.0.5]:5432", "", Allowed, "10.0.0.5:5432"},
		{"[fd00::1]:80", "", "[fd00::1]:80", "", Allowed, "[fd00::1]:80"},
		{"example.com:*", "example.com", "example.com:22", "", Denied, "example.com"},
		{"example.com:*", "example.com", "example.com", "", Denied, "example.com"},
		{"example.com:*", "example.com:22", "example.com", "", Allowed, "example.com:*"},
		{"example.com:*", "example.com:22", "example.com:443", public, Allowed, "example.com:*"},
		{"a.example.com", "*.example.com", "a.example.com:443", "", Denied, "*.example.com"},
		{"example.com", "10.0.0.0/8", "example.com:443", "10.0.0.5", Denied, "10.0.0.0/8"},
		{"example.com", "10.0.0.0/8", "example.com:443", "::ffff:10.0.0.5", Denied, "10.0.0.0/8"},
		{"*", public, "example.com:443", "64:ff9b::" + public, Denied, public},
	} {
		policy := Policy{Allow: list(t, c.allow), Deny: list(t, c.deny)}
		target, err := ParseTarget(c.target, 0)
		check.Must(t, err)
		got := policy.Decide(target)
		if c.address != "" && got.Allowed() {
			got = policy.DecideAddress(target, netip.MustParseAddr(c.address))
		}
		if got.Verdict != c.verdict || got.Rule.String() != c.rule {
			t.Errorf("%+v: verdict %d by %q", c, got.Verdict, got.Rule)
		}
	}
}

func TestScopes(t *testing.T) {
	for scope, addresses := range map[Scope]string{
		Public: public + " 100.63.255.255 100.128.0.0 172.32.0.1 2606:2800::1 64:ff9b::" + public,
		Private: "10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 100.127.255.255 198.18.0.1 192.0.2.1 240.0.0.1 fd00::1 fec0::1 2001:db8::1 2001::1 " +
			"2002:5db8:d70e:: 64:ff9b::10.0.0.1 64:ff9b:1::1 ::ffff:" + public,
		Local: "0.0.0.0 0.1.2.3 :: ::1 127.0.0.1 127.255.0.1 169.254.169.254 fe80::1 fe80::1%eth0 ::ffff:127.0.0.1 ::ffff:169.254.169.254 ::127.0.0.1 " +
			"64:ff9b::127.0.0.1 2002:7f00:1:: 224.0.0.1 ff02::1 255.255.255.255 100.100.100.200 fd00:ec2::254",
	} {
		for text := range strings.FieldsSeq(addresses) {
			addr, name := netip.MustParseAddr(text), Target{Name: "example.com", Port: HTTPS}
			byWildcard := Policy{Allow: list(t, "*:*")}.DecideAddress(name, addr).Allowed()
			byName := Policy{Allow: list(t, "example.com")}.DecideAddress(name, addr).Allowed()
			if got := ScopeOf(addr); got != scope || byWildcard != (scope == Public) || byName != (scope != Local) {
				t.Errorf("%s is %s, want %s; reached by a wildcard: %t, by a name: %t", text, got, scope, byWildcard, byName)
			}
		}
	}
}

func TestASecretsHostsAreAllowed(t *testing.T) {
	plain, err := ParseSecretHost("http://plain.example")
	check.Must(t, err)
	policy := Policy{Deny: list(t, "no.example"), Secrets: []Secret{{"A", append(list(t, "a.example no.example"), plain)}}}
	at := func(name string) Target { return Target{Name: name, Port: HTTP} }
	if got := policy.Decide(at("a.example")); !got.Allowed() || got.Secret != "A" || policy.Decide(at("no.example")).Verdict != Denied {
		t.Errorf("got %+v", got)
	}
	if policy.SecretsFor(at("a.example"), false) != nil || !slices.Equal(policy.SecretsFor(at("plain.example"), false), []string{"A"}) {
		t.Error("plain HTTP must get a secret only for a host that is written http://")
	}
}

func TestOverrules(t *testing.T) {
	for pair, want := range map[string]bool{
		"a.example a.example": true, "a.example *.example": true, "*.a.example *.example": true, "*.example *.example": true, "10.0.0.0/24 10.0.0.0/8": true,
		"a.example:22 a.example": true, "10.0.0.5 *": true, "*.example a.example": false, "a.example a.example:80": false, "10.0.0.0/8 10.0.0.0/24": false,
		"* *.example": false, "a.example 10.0.0.0/8": false,
	} {
		both := list(t, pair)
		if _, got := (Policy{Deny: both[1:]}).Overrules(both[0]); got != want {
			t.Errorf("allow and deny %s: %t", pair, got)
		}
	}
}

func TestPropertiesOfTheDecision(t *testing.T) {
	hosts := strings.Fields("example.com a.example.com b.a.example.com example.org " + public + " 10.0.0.5 127.0.0.1 169.254.0.9 [fd00::1] [::ffff:10.0.0.5]")
	patterns := append(strings.Fields("* *.example.com *.a.example.com 10.0.0.0/8 0.0.0.0/0 [fd00::/8]"), hosts...)
	rule := rapid.Custom(func(r *rapid.T) Rule {
		return list(t, rapid.SampledFrom(patterns).Draw(r, "host")+rapid.SampledFrom([]string{"", ":22", ":443", ":*"}).Draw(r, "port"))[0]
	})
	rapid.Check(t, func(r *rapid.T) {
		policy := Policy{Allow: rapid.SliceOfN(rule, 0, 6).Draw(r, "allow"), Deny: rapid.SliceOfN(rule, 0, 2).Draw(r, "deny")}
		extra := rule.Draw(r, "extra")
		for _, host := range hosts {
			for _, port := range []uint16{22, HTTP, HTTPS} {
				target, _ := NewTarget(host, port)
				addr := target.Addr
				if !addr.IsValid() {
					addr = netip.MustParseAddr(strings.Trim(rapid.SampledFrom(hosts[4:]).Draw(r, "address"), "[]"))
				}
				checkProperties(r, policy, extra, target, addr)
			}
		}
	})
}

func checkProperties(r *rapid.T, policy Policy, extra Rule, target Target, addr netip.Addr) {
	reaches := func(allow, deny []Rule) bool {
		p := Policy{Allow: allow, Deny: deny}
		return p.Decide(target).Allowed() && p.DecideAddress(target, addr).Allowed()
	}
	reached, reversed := reaches(policy.Allow, policy.Deny), slices.Clone(policy.Allow)
	slices.Reverse(reversed)
	ports, anyPort := policy.Ports(target.Name)
	for property, holds := range map[string]bool{
		"order does not matter":                 reaches(reversed, policy.Deny) == reached,
		"an allow rule takes nothing away":      !reached || reaches(append(reversed, extra), policy.Deny),
		"a deny rule gives nothing":             reached || !reaches(policy.Allow, append([]Rule{extra}, policy.Deny...)),
		"denying what is allowed leaves none":   !reaches(policy.Allow, policy.Allow),
		"a local address needs a rule for it":   !reached || ScopeOf(addr) != Local || policy.DecideAddress(target, addr).Rule.addresses.Contains(addr),
		"what is reached can be looked up":      !reached || target.Name == "" || policy.Decide(Target{Name: target.Name}).Allowed(),
		"what is reached is listened for":       !reached || target.Name == "" || anyPort || slices.Contains(ports, target.Port),
		"the suggested rule allows the target":  Policy{Allow: mustParse(r, target.Rule())}.Decide(target).Allowed(),
		"an overruled rule reaches nothing new": !overruled(policy, extra) || !reaches([]Rule{extra}, policy.Deny),
	} {
		if !holds {
			r.Fatalf("%s at %s: it is not so that %s", target, addr, property)
		}
	}
}

func overruled(p Policy, rule Rule) bool {
	_, denied := p.Overrules(rule)
	return denied
}

func mustParse(r *rapid.T, text string) []Rule {
	rule, err := Parse(text)
	if err != nil {
		r.Fatal(err)
	}
	return []Rule{rule}
}
