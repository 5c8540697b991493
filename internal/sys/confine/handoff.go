package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
)

// The supervisor's flags for becoming an agent. Each is followed by a program and its whole argv.
const (
	// AsAgentFlag is for root, who gives up its ids first.
	AsAgentFlag = "--as-agent"
	// EnterFlag is for a process that has an agent's ids already. The run folder comes before the program.
	EnterFlag = "--confined"
)

// On reports whether isolation is on, or may be.
func On(run paths.RunDir) bool {
	_, err := os.Lstat(run.Isolation())
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}

// HandOff replaces this process, which is root, with a program that runs as an agent. helper is one of the run
// folder's links. If there is none it returns nil, and the caller changes user itself.
func HandOff(run paths.RunDir, helper, program string, argv []string) error {
	var folder syscall.Stat_t
	if syscall.Lstat(string(run), &folder) != nil || folder.Uid != 0 || folder.Mode&0o022 != 0 {
		return nil // Root must run nothing from another user's folder, and that user's supervisor starts no agents.
	}
	supervisor, err := os.Readlink(helper)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = syscall.Exec(supervisor, append([]string{supervisor, AsAgentFlag, program}, argv...), os.Environ())
	}
	return fmt.Errorf("isolation is on, and %s cannot be run: %w", helper, err)
}

// HandOffAs is HandOff for root's command that is about to become user. That is an agent if user is the service user.
func HandOffAs(user identity.Identity, argv []string) error {
	run := paths.FindRunDir()
	if os.Geteuid() != 0 || user.UID == 0 || !On(run) {
		return nil
	}
	// During a boot or a shutdown there is no identity, and so no telling that this is another user.
	service, err := identity.Read(run.Identity())
	if err != nil {
		return fmt.Errorf("isolation is on, and the service user is not known: %w", err)
	} else if service.UID != user.UID {
		return nil
	}
	return HandOff(run, run.AgentHelper(), argv[0], argv)
}
