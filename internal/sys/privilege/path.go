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

// resolution records how the kernel resolves a path.
type resolution struct {
	// steps are the components looked up, including those in link targets, up to the first that is missing.
	steps []step
	// end is the resolved path, which contains no link.
	end string
}

type step struct {
	path    string
	stat    unix.Stat_t
	missing bool
}

// maxLinks is the kernel's limit on the links followed in one lookup.
const maxLinks = 40

func resolve(path string) resolution {
	if !filepath.IsAbs(path) {
		here, _ := os.Getwd() // If the working folder is gone, nothing below it can be found anyway.
		path = here + "/" + path
	}
	w := resolution{end: "/"}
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
		if err != nil || links == maxLinks {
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

// isRoot reports whether a file's owner is root, or stands for root in the image. Under userns-remap, a
// container with --userns=host sees the image's files, / included, with an id above those of users.
func isRoot(uid uint32) bool {
	var top unix.Stat_t
	return uid == 0 || uid > Nobody && unix.Stat("/", &top) == nil && uid == top.Uid
}

// foreignLink returns the first link in the path that root does not own, or "".
func (w resolution) foreignLink() string {
	for _, s := range w.steps {
		if isType(s.stat, unix.S_IFLNK) && !isRoot(s.stat.Uid) {
			return s.path
		}
	}
	return ""
}

// Writable reports whether user could change what is at path: by writing it, by creating it, or by replacing
// any folder or link that leads to it. It is false for root, who gains nothing by doing so.
func Writable(path string, user identity.Identity) bool {
	return user.UID != 0 && resolve(path).writableBy(user)
}

// Lookups lists each name that the kernel looks up on the way to path, those in the targets of links too.
func Lookups(path string) []string {
	w := resolve(path)
	all := []string{w.end}
	for _, s := range w.steps {
		all = append(all, s.path)
	}
	return all
}

func (w resolution) writableBy(user identity.Identity) bool {
	for _, s := range w.steps {
		writable, sticky := mayWrite(filepath.Dir(s.path), user)
		if writable && (!sticky || s.missing || int(s.stat.Uid) == user.UID) {
			return true
		}
	}
	writable, _ := mayWrite(w.end, user)
	return writable
}

// mayWrite reports whether user can write one file or folder, and whether the sticky bit protects other
// users' entries in it.
func mayWrite(path string, user identity.Identity) (writable, sticky bool) {
	var stat unix.Stat_t
	var mount unix.Statfs_t
	if unix.Stat(path, &stat) != nil || (unix.Statfs(path, &mount) == nil && mount.Flags&unix.ST_RDONLY != 0) {
		return false, false
	}
	if int(stat.Uid) == user.UID {
		return true, false // An owner can change the mode.
	}
	// With an ACL, the group bits are the mask: the most that the ACL grants to anyone.
	_, noList := unix.Lgetxattr(path, "system.posix_acl_access", nil)
	member := noList == nil || int(stat.Gid) == user.GID || slices.Contains(user.Groups, int(stat.Gid))
	return stat.Mode&0o002 != 0 || (member && stat.Mode&0o020 != 0), stat.Mode&unix.S_ISVTX != 0
}

// Nobody is the id of a user, and of a group, that owns nothing.
const Nobody = 65534

// OtherWriter returns a user other than root who could change what is at path: the owner of one of its
// components, or Nobody if a group or everyone could.
func OtherWriter(path string) (writer identity.Identity, found bool) {
	return resolve(path).otherWriter()
}

// otherWriter checks the same resolution from which it takes the owners. If it resolved the path again, an
// entry that was briefly moved away would have no known owner, and would look safe.
func (w resolution) otherWriter() (writer identity.Identity, found bool) {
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
