package config

import (
	"os"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/privilege"
)

// Resolved is a configuration whose users exist and are allowed.
type Resolved struct {
	*Config
	// Specs are the services other than the gateways.
	Specs []*services.Spec

	user identity.Identity
	// open names a configuration file or folder that the service user can write, if there is one.
	open string
	// servers is set when each profile has a sandbox server beside its gateway.
	servers bool
}

// ServiceUser settles who the service user is.
func (c *Config) ServiceUser() (identity.Identity, error) {
	var p problems
	if c.User != "" && os.Geteuid() == 0 {
		if _, err := identity.Lookup(c.User); err != nil {
			p.fail(c.userAt, "user: %v", err)
			return identity.Identity{}, p.err()
		}
	}
	return privilege.ServiceUser(c.User, c.DataDir)
}

// Resolve gives each service its user, and refuses whatever would let the service user act as
// someone else by editing a file. The specs are c's own, so a second call replaces the result of the first.
func (c *Config) Resolve(user identity.Identity) (*Resolved, error) {
	r := &Resolved{Config: c, user: user, open: c.writableBy(user), servers: c.HasGateway() && !c.builtInGateway() && haveHermesctl()}
	var p problems
	r.checkRoot(&p)
	if c.Isolation != nil && r.open != "" {
		p.fail(place{file: r.open}, "isolation is on, but the service user can write this, and so could change the policy; %s", closeIt)
	}
	users := map[string]identity.Identity{"": user, c.User: user}
	for _, s := range c.all() {
		as, known := users[s.user]
		if !known {
			var err error
			if as, err = identity.Lookup(s.user); err != nil {
				p.fail(s.userAt, "user: %v", err)
				continue
			}
			users[s.user] = as
		}
		s.Process.User = as
		r.checkOtherUser(&p, s)
		s.Process.EnvFileAsRoot = r.onlyRootChooses(s.Process)
		if s != c.gateway {
			r.Specs = append(r.Specs, &s.Spec)
		}
	}
	return r, p.err()
}
