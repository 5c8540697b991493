package supervisor

import (
	"fmt"
	"os"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/sys/exitcode"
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

// check is `/init --check`.
func check(args []string) int {
	if len(args) > 0 {
		fmt.Fprintln(os.Stderr, "--check takes no argument; SUPERVISOR_CONFIG names the file to check")
		return exitcode.Usage
	}
	c, user, err := load()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return exitCode(err)
	}
	folders, valid := newOverlay(c, user, mode{}, zerolog.Nop()).Check()
	if !valid {
		fmt.Fprint(os.Stderr, folders)
		return exitcode.BadConfig
	}
	defer fmt.Print(folders)
	kind := "a plain init"
	if c.HasGateway() {
		kind = "gateways on " + c.DataDir
	}
	fmt.Printf("The configuration is valid: %s, %d other service(s), service user %s (uid %d).\n", kind, len(c.Specs), user.Name, user.UID)
	for _, file := range c.Sources().Files {
		fmt.Println("  read", file.Path)
	}
	return 0
}
