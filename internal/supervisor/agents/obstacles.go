package agents

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/confine/landlock"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
)

// obstacle returns why no agent can be confined here, or nil.
func (s *site) obstacle() error {
	if os.Geteuid() != 0 {
		return errors.New("the supervisor is not root, so it cannot give an agent a gid of its own; leave out --user, and set HERMES_UID")
	}
	if _, err := landlock.ABI(); err != nil {
		return err
	}
	for _, engine := range s.Engines {
		if !engine.TLS {
			return fmt.Errorf("the engine at tcp://%s has no authentication, so any agent could use it; start it with --tlsverify, and set DOCKER_CERT_PATH", engine.Address)
		}
	}
	for _, dir := range s.Path {
		if !filepath.IsAbs(dir) || s.agentsCanWrite(dir) {
			return fmt.Errorf("agents can write %q, where root and sandbox servers look for programs; take it off the container's PATH", dir)
		}
	}
	return s.checkSockets(s.User.UID)
}

// checkSockets returns why an agent with this uid could open an engine's socket, or nil.
func (s *site) checkSockets(uid int) (err error) {
	for _, socket := range expand(s.Sockets) {
		err = cmp.Or(err, checkSocket(socket, uid))
	}
	return err
}

// checkSocket looks at the mode, which alone guards a socket: Landlock does not.
func checkSocket(socket string, uid int) error {
	stat, found := statSocket(socket)
	if !found {
		return nil
	}
	const fix = "on the host, give it to root and a group, with mode 0660"
	_, noList := unix.Getxattr(socket, "system.posix_acl_access", nil)
	switch {
	case int(stat.Uid) == uid:
		return fmt.Errorf("the engine's socket %s belongs to the user that agents run as (uid %d), who may always open it; %s, or set another HERMES_UID", socket, stat.Uid, fix)
	case stat.Mode&0o002 != 0:
		return fmt.Errorf("anyone may open the engine's socket %s (mode %04o); %s", socket, stat.Mode&0o777, fix)
	case noList == nil:
		return fmt.Errorf("the engine's socket %s has an access control list, which may let agents open it; on the host, remove that with setfacl -b", socket)
	}
	return nil
}

func statSocket(path string) (stat unix.Stat_t, found bool) {
	err := privilege.AsRoot(func() error { return unix.Stat(path, &stat) }) // Only an owner and a mode are read.
	return stat, err == nil && stat.Mode&unix.S_IFMT == unix.S_IFSOCK
}

// engineGroups returns the groups that may open an engine's socket.
func (s *site) engineGroups() (gids []int) {
	for _, socket := range expand(s.Sockets) {
		if stat, found := statSocket(socket); found {
			gids = append(gids, int(stat.Gid))
		}
	}
	return gids
}

// agentsCanWrite reports whether some agent could change what is at a path.
func (s *site) agentsCanWrite(path string) bool {
	if !privilege.Writable(path, s.User) {
		return false
	}
	mounts, err := readMounts()
	open := s.sharedFolders(mounts)
	// Where the path ends is not enough: a link on the way may be the agent's, and lead elsewhere a moment later.
	return err != nil || slices.ContainsFunc(privilege.Lookups(path), func(name string) bool { return inAny(name, open) })
}

// home returns a profile's home with no link in it, or why its agent cannot be given that folder.
func (s *site) home(profile string) (string, error) {
	if s.DataDir == "" {
		return "", nil
	}
	mounts, err := readMounts()
	if err != nil {
		return "", err
	}
	volume, home := resolve(s.DataDir), resolve(s.volume().At(profile).Home)
	for _, key := range mounts.withAliases(expand(s.Keys)) {
		if paths.Within(home, key) || paths.Within(key, home) {
			return "", fmt.Errorf("the agent of %s could read %s, which opens the engine and is in its home; mount that outside the data volume", profile, key)
		}
	}
	if run := resolve(string(s.run)); paths.Within(home, run) || paths.Within(run, home) {
		return "", fmt.Errorf("the run folder %s and the home of %s lie one in the other; set another SUPERVISOR_RUN_DIR", s.run, profile)
	}
	// The default profile's agent can make a link, which must not give it more than it has.
	if profile != profiles.Default && (home == volume || !paths.Within(volume, home)) {
		return "", fmt.Errorf("the home of %s is a link to %s; move the profile into the data volume, or mount it there", profile, home)
	}
	return home, nil
}

func inAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return paths.Within(dir, path) })
}
