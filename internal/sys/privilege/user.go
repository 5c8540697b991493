package privilege

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/userns"
)

// ServiceUser decides who services run as. configured is the configuration's `user:`, or "" for the user who
// started this process; dataDir may be "". In a container it also updates the account files, if they are
// writable.
func ServiceUser(configured, dataDir string) (identity.Identity, error) {
	if os.Geteuid() != 0 || configured == "" {
		return currentUser(configured, dataDir), nil
	}
	account, err := identity.Lookup(configured)
	if err != nil {
		return identity.Identity{}, exitcode.With(exitcode.BadConfig, err)
	}
	user, err := remap(account, dataDir, userns.Current().Kind)
	if err != nil {
		return identity.Identity{}, exitcode.With(exitcode.BadConfig, err)
	}
	user.Home = home(user, dataDir)
	for _, gid := range append(addedGroups(), socketGroup()...) {
		if !slices.Contains(user.Groups, gid) {
			user.Groups = append(user.Groups, gid)
		}
	}
	if isContainerInit() && user.UID != 0 {
		updateAccounts(identity.System(), account, user)
	}
	return user, nil
}

// currentUser returns the user who started this process. If that user has no account, it takes the configured
// user's name.
func currentUser(configured, dataDir string) identity.Identity {
	uid := strconv.Itoa(os.Geteuid())
	user, err := identity.Lookup(uid)
	if err != nil {
		user = identity.Identity{Name: uid, Home: "/", UID: os.Geteuid()}
	}
	user.GID = os.Getegid()
	user.Groups, _ = os.Getgroups() // Getgroups cannot fail.
	if configured == "" {
		user.Home = cmp.Or(os.Getenv("HOME"), user.Home)
		return user
	}
	if user.Name == uid {
		user.Name, _, _ = strings.Cut(configured, ":")
	}
	if user.Home = home(user, dataDir); configured == identity.Service {
		user.Home = cmp.Or(dataDir, user.Home)
	}
	return user
}

// home returns the data folder for the image's own user and for a user with no home, and otherwise the
// account's home.
func home(user identity.Identity, dataDir string) string {
	if dataDir != "" && (user.Name == identity.Service || user.Home == "/") {
		return dataDir
	}
	return user.Home
}

// remap gives an account the ids set in the environment, or else those of the volume's owner.
func remap(account identity.Identity, dataDir string, namespace userns.Kind) (identity.Identity, error) {
	uid, err := idFromEnv(namespace, "HERMES_UID", "PUID")
	if err != nil {
		return account, err
	}
	gid, err := idFromEnv(namespace, "HERMES_GID", "PGID")
	if err != nil {
		return account, err
	}
	if uid == unset && gid == unset && account.UID != 0 && dataDir != "" {
		uid, gid = volumeOwner(dataDir, namespace == userns.Rootless && account.Name == identity.Service)
	}
	user := account
	if uid != unset {
		user.UID = uid
	}
	if gid != unset {
		user.GID = gid
	}
	user.Groups = []int{user.GID}
	for _, group := range account.Groups {
		if group != account.GID && group != user.GID {
			user.Groups = append(user.Groups, group)
		}
	}
	return user, nil
}

// unset stands for an id that nothing has chosen.
const unset = -1

// volumeOwner returns the ids that the data folder's owner asks for. Root asks for none, unless
// rootIsUser: a rootless engine shows its user's own folder as root's, and it must stay theirs.
func volumeOwner(dataDir string, rootIsUser bool) (uid, gid int) {
	var volume, above unix.Stat_t
	// A link that root does not own must not decide which user the services run as.
	switch resolved := resolve(dataDir); {
	case resolved.foreignLink() != "" || unix.Lstat(resolved.end, &volume) != nil:
	case !isRoot(volume.Uid):
		return int(volume.Uid), cmp.Or(int(volume.Gid), unset)
	case rootIsUser && unix.Lstat(filepath.Dir(resolved.end), &above) == nil && above.Dev != volume.Dev:
		return 0, 0
	}
	return unset, unset
}

// isChosenGroup reports whether the environment asks for this group.
func isChosenGroup(gid int) bool {
	chosen, err := idFromEnv(userns.Current().Kind, "HERMES_GID", "PGID")
	return err == nil && chosen == gid
}

// idFromEnv returns the id in the first of the variables that is set.
func idFromEnv(namespace userns.Kind, names ...string) (int, error) {
	for _, name := range names {
		// docker run --env-file keeps quotes and carriage returns.
		value := strings.Trim(os.Getenv(name), " \t\r\"'")
		if value == "" {
			continue
		}
		id, err := strconv.ParseUint(value, 10, 16)
		switch {
		case err == nil && id == 0 && namespace != userns.Rootless:
			return 0, exitcode.Errorf(exitcode.BadConfig, "%s=0 would give the services root's rights; unset it, or set it to an id from 1 to 65534 (`id` on the host shows yours)", name)
		case err != nil || id > 65534:
			return 0, exitcode.Errorf(exitcode.BadConfig, "%s=%q is not a number from 1 to 65534; `id` on the host shows yours", name, value)
		}
		return int(id), nil
	}
	return unset, nil
}

// addedGroups are those of --group-add: this process's groups that are not root's own.
func addedGroups() []int {
	root, err := identity.Lookup("0")
	if err != nil {
		return nil
	}
	groups, _ := os.Getgroups() // Getgroups cannot fail.
	return slices.DeleteFunc(groups, func(gid int) bool { return gid == 0 || slices.Contains(root.Groups, gid) })
}

// socketGroup returns the group of a Docker socket that is mounted in the container or named in DOCKER_HOST.
// On a plain host, the mere presence of the engine's socket does not grant its group.
func socketGroup() []int {
	host := strings.TrimSpace(os.Getenv("DOCKER_HOST"))
	if host == "" && isContainerInit() {
		host = "unix:///var/run/docker.sock"
	}
	path, local := strings.CutPrefix(host, "unix://")
	if !local {
		return nil
	}
	resolved := resolve(path)
	var socket unix.Stat_t
	if resolved.foreignLink() != "" || unix.Lstat(resolved.end, &socket) != nil || !isType(socket, unix.S_IFSOCK) {
		return nil
	}
	return []int{int(socket.Gid)}
}

func isContainerInit() bool {
	self, _ := os.Executable() // With no /proc, the pid alone decides.
	return os.Getpid() == 1 || self == "/init"
}

func isType(stat unix.Stat_t, kind uint32) bool { return stat.Mode&unix.S_IFMT == kind }
