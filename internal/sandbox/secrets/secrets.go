// Package secrets adds a profile's secrets to a sandbox's HTTP requests, outside the sandbox. A
// command sends a placeholder, and the host gets the value.
package secrets

import (
	"context"
	"slices"

	"hermes-supervisor/internal/sandbox/egress"
	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/settings"
)

// Intercept is the egress.Interceptor that passes requests on with their placeholders replaced.
func Intercept(ctx context.Context, h egress.Handover) {
	c := connection{Host: h.Target.Host(), Port: h.Target.Port, TLS: h.TLS, Dial: h.Dial, Notify: h.Notify}
	c.Secrets = func() ([]Secret, error) {
		s, err := h.Settings()
		return secretsFor(s, h.Target), err
	}
	s, err := h.Settings()
	if err == nil && h.TLS {
		if c.Authority, err = OpenAuthority(s.Home()); err == nil {
			c.Roots, err = egress.HostRoots(s)
		}
	}
	if err != nil {
		h.Notify(err.Error())
		return
	}
	c.serve(ctx, h.Conn)
}

// SandboxRoots returns, as PEM, what a sandbox trusts besides its image's roots: the profile's
// authority if it has secrets, and terminal.egress_ca_files.
func SandboxRoots(s settings.Settings) ([]byte, error) {
	if !s.FiltersEgress() {
		return nil, nil
	}
	roots, err := egress.FileRoots(s)
	if err != nil || len(s.Hidden) == 0 {
		return roots, err
	}
	authority, err := OpenAuthority(s.Home())
	if err != nil {
		return nil, err
	}
	return append(authority.Certificate(), roots...), nil
}

func secretsFor(s settings.Settings, t rules.Target) (secrets []Secret) {
	policy := s.Egress.Policy()
	overTLS, plain := policy.SecretsFor(t, true), policy.SecretsFor(t, false)
	for _, hidden := range s.Hidden {
		if slices.Contains(overTLS, hidden.Name) {
			secrets = append(secrets, Secret{Name: hidden.Name, Placeholder: hidden.Placeholder, Value: hidden.Value, PlainHTTP: slices.Contains(plain, hidden.Name)})
		}
	}
	return secrets
}
