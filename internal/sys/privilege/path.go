package privilege

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/identity"
)

// way is how the kernel gets to a path.
type way struct {
	// steps are the names that it looks up, those inside links included, up to one that is missing.
	steps []step
	// end is the path with no link in it.
	end string
}

type step struct {
	path    string
	stat    unix.Stat_t
	missing bool
}

// mostLinks is the kernel's own limit.
const mostLinks = 40

func resolve(path string) way {
	if !filepath.IsAbs(path) {
		here, _ := os.Getwd() // With no working folder, nothing is found beneath it either.
		path = here + "/" + path
	}
	w := way{end: "/"}
	for names, links := strings.Split(path, "/"), 0; len(names) > 0; {
		name := names[0]
		names = names[1:]
		next := step{path: filepath.Join(w.end, name)}
		if name == "" || name == "." || name == ".." {
			w.end = next.path
			continue
		}
		next.missing = unix.Lstat(next.path, &next.stat) != nil
		w.steps = append(w.steps, next)
		if next.missing {
			w.end = filepath.Join(next.path, filepath.Join(names...))
			break
		}
		target, err := os.Readlink(next.path)
		if err != nil || links == mostLinks {
			w.end = next.path
			continue
		}
		links++
		if filepath.IsAbs(target) {
			w.end = "/"
		}
		names = append(strings.Split(target, "/"), names...)
	}
	return w
}

// foreignLink returns the first link on the way that root did not make, or "".
func (w way) foreignLink() string {
	for _, s := range w.steps {
		if is(s.stat, unix.S_IFLNK) && s.stat.Uid != 0 {
			return s.path
		}
	}
	return ""
}

// Writable reports whether user could change what path holds: by writing it, by making it, or by
// swapping any folder or link on the way to it. For root, who gains nothing that way, it is false.
func Writable(path string, user identity.Identity) bool {
	return user.UID != 0 && resolve(path).writableBy(user)
}

func (w way) writableBy(user identity.Identity) bool {
	for _, s := range w.steps {
		writable, sticky := mayWrite(filepath.Dir(s.path), user)
		if writable && (!sticky || s.missing || int(s.stat.Uid) == user.UID) {
			return true
		}
	}
	writable, _ := mayWrite(w.end, user)
	return writable
}

// mayWrite reports whether user can write one file or folder, and whether the sticky bit then
// keeps it from others' entries.
func mayWrite(path string, user identity.Identity) (writable, sticky bool) {
	var stat unix.Stat_t
	var mount unix.Statfs_t
	if unix.Stat(path, &stat) != nil || (unix.Statfs(path, &mount) == nil && mount.Flags&unix.ST_RDONLY != 0) {
		return false, false
	}
	if int(stat.Uid) == user.UID {
		return true, false // An owner can change the mode.
	}
	// With an access list, the group's bits are the most that it grants to anyone.
	_, noList := unix.Lgetxattr(path, "system.posix_acl_access", nil)
	member := noList == nil || int(stat.Gid) == user.GID || slices.Contains(user.Groups, int(stat.Gid))
	return stat.Mode&0o002 != 0 || (member && stat.Mode&0o020 != 0), stat.Mode&unix.S_ISVTX != 0
}

// Nobody is the id of a user, and of a group, that owns nothing.
const Nobody = 65534

// OtherWriter returns a user other than root who could change what path holds: an owner on the
// way to it, or Nobody when a group or everyone could.
func OtherWriter(path string) (writer identity.Identity, found bool) {
	return resolve(path).otherWriter()
}

// otherWriter judges the way that gave it the owners. On a second look, an entry whose owner was
// not seen because it had been moved aside would pass for one that nobody can write.
func (w way) otherWriter() (writer identity.Identity, found bool) {
	tried := make(map[[2]uint32]bool)
	for _, s := range slices.Backward(w.steps) {
		ids := [2]uint32{cmp.Or(s.stat.Uid, Nobody), cmp.Or(s.stat.Gid, Nobody)}
		writer = identity.Identity{UID: int(ids[0]), GID: int(ids[1])}
		if !tried[ids] && w.writableBy(writer) {
			return writer, true
		}
		tried[ids] = true
	}
	return identity.Identity{}, false
}
