package confine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
)

// The supervisor's flags for becoming an agent. Each is followed by one argument, a program and its whole argv.
const (
	// AsAgentFlag is for root, who gives up its ids first. The argument is the encoded identity to take.
	AsAgentFlag = "--as-agent"
	// EnterFlag is for a process that has an agent's ids already. The argument is the run folder.
	EnterFlag = "--confined"
)

// On reports whether isolation is on, or may be.
func On(run paths.RunDir) bool {
	_, err := os.Lstat(run.Isolation())
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}

// HandOff replaces this process, which is root, with a program that runs as an agent. helper is one of the run
// folder's links. If there is none it returns nil, and the caller changes user itself.
func HandOff(run paths.RunDir, helper string, user identity.Identity, program string, argv []string) error {
	var folder syscall.Stat_t
	if syscall.Lstat(string(run), &folder) != nil || folder.Uid != 0 || folder.Mode&0o022 != 0 {
		return nil // Root must run nothing from another user's folder, and that user's supervisor starts no agents.
	}
	supervisor, err := os.Readlink(helper)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = syscall.Exec(supervisor, append([]string{supervisor, AsAgentFlag, string(user.Encode()), program}, argv...), os.Environ())
	}
	return fmt.Errorf("isolation is on, and %s cannot be run: %w", helper, err)
}

// HandOffAs is HandOff for a command that is about to become user. That makes it an agent if user is the service
// user or, in an image whose service user is root, anyone else.
func HandOffAs(user identity.Identity, argv []string) error {
	run := paths.FindRunDir()
	if _, already := Self(); already || user.UID == 0 || !On(run) {
		return nil
	}
	// During a boot or a shutdown there is no identity, and so no telling that this is another user.
	service, err := identity.Read(run.Identity())
	switch {
	case err != nil:
		return fmt.Errorf("isolation is on, and the service user is not known: %w", err)
	case service.UID == user.UID:
		user = service
	case service.UID != 0:
		return nil
	}
	if os.Geteuid() == 0 {
		err = HandOff(run, run.AgentHelper(), user, argv[0], argv)
	}
	return cmp.Or(err, errors.New("isolation is on, and only root can confine an agent; run this as root, in a container that has no --user"))
}
