// Package secrets adds a profile's secrets to a sandbox's HTTP requests, outside the sandbox. A
// command sends a placeholder, and the host gets the value.
package secrets

import (
	"context"
	"errors"
	"slices"

	"hermes-supervisor/internal/sandbox/egress"
	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/settings"
)

// Intercept is the egress.Interceptor that passes requests on with their placeholders replaced.
func Intercept(ctx context.Context, h egress.Handover) {
	c := connection{Host: h.Target.Host(), Port: h.Target.Port, TLS: h.TLS, Dial: h.Dial, Notify: h.Notify}
	s, err := h.Settings()
	c.Secrets = secretsSince(s, h)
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

// secretsSince returns the source of secrets for a connection that began under these settings. Which secrets a
// profile may use depends on the roots that it trusts, and the connection keeps those that it began with.
func secretsSince(first settings.Settings, h egress.Handover) func() ([]Secret, error) {
	return func() ([]Secret, error) {
		s, err := h.Settings()
		if err == nil && !slices.Equal(s.Egress.CAFiles, first.Egress.CAFiles) {
			return nil, errors.New("terminal.egress_ca_files has changed since this connection was made; connect again")
		}
		return secretsFor(s, h.Target), err
	}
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
