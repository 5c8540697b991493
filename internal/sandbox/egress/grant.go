package egress

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/settings"
)

// grant is what an open connection was allowed to reach. It is checked again for as long as that is open.
type grant struct {
	target rules.Target
	// addresses are those that the connection may lead to. One that is handed over has none itself.
	addresses []netip.Addr
	secrets   string
	revoke    func(cause error)
}

// secretsFor describes the secrets that a target gets, for comparison.
func secretsFor(s settings.Settings, t rules.Target) string {
	policy := s.Egress.Policy()
	return fmt.Sprint(policy.SecretsFor(t, true), policy.SecretsFor(t, false))
}

// track has a grant reviewed until the returned function is called. A relay with none has no timer.
func (r *Relay) track(g *grant) (untrack func()) {
	s, _ := r.settings() // With an error, the first review revokes the grant.
	g.secrets = secretsFor(s, g.target)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.grants[g] = struct{}{}
	if r.review == nil {
		r.review = time.AfterFunc(settingsAge, r.reviewGrants)
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.grants, g)
	}
}

func (r *Relay) reviewGrants() {
	r.mu.Lock()
	grants := slices.Collect(maps.Keys(r.grants))
	if len(grants) == 0 {
		r.review = nil
		r.mu.Unlock()
		return
	}
	r.mu.Unlock()
	r.Refresh()
	s, err := r.settings()
	for _, g := range grants {
		if _, refusal := judge(s, err, g.target, g.addresses...); refusal != nil {
			g.revoke(refusal)
		} else if secretsFor(s, g.target) != g.secrets {
			g.revoke(fmt.Errorf("the secrets for %s have changed", g.target))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.review.Reset(settingsAge)
}
