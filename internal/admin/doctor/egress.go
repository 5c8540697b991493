package doctor

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

// checkEgress finds rules that are valid, and do not do what they seem to.
func (e *examiner) checkEgress(p *profileInfo) {
	s := p.settings
	if !s.Egress.On() {
		return
	}
	if !s.Network {
		e.addFor(p, Finding{
			Level: Note, Message: "terminal.docker_network is false, so the egress rules allow nothing",
			Fix: "to use them, run " + e.command("-p %s config unset terminal.docker_network", p.Name),
		})
	}
	policy := s.Egress.Policy()
	allowed := slices.Clone(s.Egress.Allow)
	for _, secret := range policy.Secrets {
		allowed = append(allowed, secret.Hosts...)
	}
	for _, rule := range allowed {
		if denial, denied := policy.Overrules(rule); denied {
			e.addFor(p, Finding{
				Level: Warning, Message: fmt.Sprintf("the egress rule %s allows nothing, because terminal.%s has %s", rule, settings.KeyEgressDeny, denial),
				Fix: "remove one of the two from " + p.ConfigFile(),
			})
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(s.Env)), slices.Sorted(maps.Keys(s.Forwarded))) {
		if slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy"}, strings.ToLower(name)) {
			e.addFor(p, Finding{
				Level: Warning, Message: "the sandbox is given " + name + ", which hides the proxy that its egress rules work through",
				Fix: "take it out of terminal.docker_env and terminal.docker_forward_env, and set HTTPS_PROXY on this container instead",
			})
		}
	}
	for _, file := range s.Egress.CAFiles {
		if text, err := safefile.ReadText(file); err != nil || !x509.NewCertPool().AppendCertsFromPEM(text) {
			e.addFor(p, Finding{
				Level: Warning, Message: "terminal.egress_ca_files has " + file + ", from which no certificate can be read",
				Fix: "put a PEM file there that the service user can read, or take it out of the list",
			})
		}
	}
}
