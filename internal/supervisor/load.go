package supervisor

import (
	"os"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/sys/identity"
)

// load reads the configuration, as it is at boot, and settles the service user.
func load() (*config.Resolved, identity.Identity, error) {
	path, required := config.Path()
	sources, err := config.Read(path, required, config.Plainly)
	if err != nil {
		return nil, identity.Identity{}, err
	}
	parsed, err := parseConfig(sources)
	if err != nil {
		return nil, identity.Identity{}, err
	}
	user, err := parsed.ServiceUser()
	if err != nil {
		return nil, user, err
	}
	resolved, err := parsed.Resolve(user)
	return resolved, user, err
}

// parseConfig parses the configuration with the process's variables.
func parseConfig(sources config.Sources) (*config.Config, error) {
	return config.Parse(sources, func(name string) string {
		if name == "HERMES_HOME" && len(sources.Files) == 0 && homeIsTheAgents() {
			return ""
		}
		return os.Getenv(name)
	})
}

// homeIsTheAgents reports whether HERMES_HOME was set for another user's program, in an image that
// has only our overlay. Root must keep no logs in a folder that this user can plant links in.
func homeIsTheAgents() bool {
	if os.Geteuid() != 0 || os.Getpid() != 1 {
		return false
	}
	account, err := identity.Lookup(identity.Service)
	return err == nil && account.UID != 0
}
