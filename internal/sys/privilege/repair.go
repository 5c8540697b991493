package privilege

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/identity"
)

const (
	// glanceEntries bounds the entries looked at in one top entry or profile that has the right
	// owner, so that boot takes no longer as the volume fills.
	glanceEntries = 250
	// mostRefusals ends a repair on a file system that refuses every chown.
	mostRefusals = 100
	// mostDepth keeps a tree from using up the descriptors.
	mostDepth = 200
	// everything is the depth of a walk that has no limit.
	everything = math.MaxInt
	// sandboxFrame is how deep the gateway's own folders go in sandboxes/: docker/<task>.
	sandboxFrame = 2
)

// repair gives entries to the service user. It reaches each through its folder's descriptor and
// changes it through its own, so a link that is swapped in meanwhile is never followed. A folder
// is given after what it holds, so a repair that was cut short goes on at the next boot.
type repair struct {
	dir  string
	user identity.Identity
	// fixGroup is set when the operator asked for a gid. Otherwise a group is left as people set it.
	fixGroup bool
	// mounts are the mount points beneath dir; nil when they are unknown, and then device tells.
	mounts map[string]bool
	device uint64
	// links holds the names met so far of each file that has several.
	links    map[uint64][]string
	glances  int
	refusals int
	refusal  string
}

func newRepair(dir string, user identity.Identity) *repair {
	gid, _ := askedGID() // ServiceUser has reported a bad value.
	r := &repair{dir: dir, user: user, fixGroup: gid == user.GID && gid != 0, links: make(map[uint64][]string)}
	if mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir)); err == nil {
		r.mounts = make(map[string]bool)
		for _, mount := range mounts {
			r.mounts[strings.TrimPrefix(mount.Mountpoint, dir+"/")] = true
		}
	}
	return r
}

func (r *repair) wrong(stat unix.Stat_t) bool {
	return int(stat.Uid) != r.user.UID || (r.fixGroup && int(stat.Gid) != r.user.GID)
}

func (r *repair) volume(top int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(top, &stat); err != nil {
		return err
	}
	r.device = stat.Dev
	for _, name := range ownedNames() {
		r.glances = glanceEntries
		if r.wrong(stat) {
			r.entry(top, name, everything)
		} else {
			r.entry(top, name, glanceDepth(name))
		}
	}
	if !r.wrong(stat) {
		return nil
	}
	// The image's own /opt/data is open to all until it is known who needs it.
	const open = unix.S_ISVTX | 0o777
	closed := stat.Mode&0o7777 == open && isEmpty(top) && unix.Fchmodat(top, ".", 0o755, 0) == nil
	err := r.give(top, ".")
	if err != nil && closed {
		_ = unix.Fchmodat(top, ".", open, 0) // If it stays closed, the check for writing says so.
	}
	return err
}

// entry repairs one entry and, when it is a folder, depth levels beneath it. A folder with the
// wrong owner is walked to its end.
func (r *repair) entry(parent int, rel string, depth int) {
	if r.mounts[rel] || r.refusals >= mostRefusals {
		return
	}
	var stat unix.Stat_t
	name := path.Base(rel)
	err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || (!r.wrong(stat) && (depth == 0 || !is(stat, unix.S_IFDIR))) {
		return
	}
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		r.refused(rel, err)
		return
	}
	defer unix.Close(fd)
	if unix.Fstat(fd, &stat) != nil || !r.mayTouch(rel, stat) {
		return
	}
	if is(stat, unix.S_IFDIR) {
		if r.wrong(stat) {
			depth = everything
		}
		r.folder(fd, rel, depth)
	}
	if r.wrong(stat) && r.allNamesAreOurs(rel, stat) {
		_ = r.give(fd, rel) // It is counted for the warning.
	}
}

func (r *repair) mayTouch(rel string, stat unix.Stat_t) bool {
	if is(stat, unix.S_IFBLK) || is(stat, unix.S_IFCHR) || (r.mounts == nil && stat.Dev != r.device) {
		return false
	}
	// In sandboxes/, only the folders that a former service user made for its tasks are ours.
	level, inside := inSandboxes(rel)
	return !inside || level == 0 || (is(stat, unix.S_IFDIR) && stat.Uid != 0)
}

// allNamesAreOurs holds a file with hard links back until every one of its names has been met.
// One that also has a name elsewhere is someone else's file.
func (r *repair) allNamesAreOurs(rel string, stat unix.Stat_t) bool {
	if is(stat, unix.S_IFDIR) || stat.Nlink <= 1 {
		return true
	}
	r.links[stat.Ino] = append(r.links[stat.Ino], rel)
	if len(r.links[stat.Ino]) < int(stat.Nlink) {
		return false
	}
	delete(r.links, stat.Ino)
	return true
}

func (r *repair) folder(fd int, rel string, depth int) {
	if level, inside := inSandboxes(rel); inside && level >= sandboxFrame {
		return
	}
	if strings.Count(rel, "/") >= mostDepth {
		r.refused(rel, fmt.Errorf("it is more than %d folders deep", mostDepth))
		return
	}
	list, err := openList(fd)
	if err == nil {
		defer list.Close()
		err = r.entries(fd, list, rel, depth)
	}
	if err != nil && depth == everything {
		r.refused(rel, err)
	}
}

func (r *repair) entries(fd int, list *os.File, rel string, depth int) error {
	for r.refusals < mostRefusals {
		names, err := list.Readdirnames(glanceEntries)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			child := rel + "/" + name
			switch {
			case depth == everything:
				r.entry(fd, child, everything)
			case isProfile(child):
				r.glances = glanceEntries
				r.entry(fd, child, depth-1)
			case r.glances > 0:
				r.glances--
				r.entry(fd, child, depth-1)
			default:
				return nil
			}
		}
	}
	return nil
}

func (r *repair) give(fd int, rel string) error {
	err := unix.Fchownat(fd, "", r.user.UID, r.user.GID, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		r.refused(rel, err)
	}
	return err
}

func (r *repair) refused(rel string, err error) {
	if r.refusals++; r.refusals > 1 {
		return
	}
	r.refusal = fmt.Sprintf("cannot give %s to %s: %v", path.Join(r.dir, rel), describe(r.user), err)
	capability := unix.CAP_CHOWN
	if errors.Is(err, unix.EACCES) {
		capability = unix.CAP_DAC_OVERRIDE
	}
	if fix := Missing(capability); fix != "" {
		r.refusal += ": " + fix
	}
}

func (r *repair) warnings() []string {
	var warnings []string
	if r.refusals > 1 {
		warnings = append(warnings, fmt.Sprintf("%s (and at least %d more)", r.refusal, r.refusals-1))
	} else if r.refusals == 1 {
		warnings = append(warnings, r.refusal)
	}
	for _, names := range r.links {
		return append(warnings, fmt.Sprintf("%s keeps its owner, because it has a hard link elsewhere (%d such in all); replace it with a copy",
			path.Join(r.dir, names[0]), len(r.links)))
	}
	return warnings
}

func openList(folder int) (*os.File, error) {
	fd, err := unix.Openat(folder, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "."), nil
}

func isEmpty(folder int) bool {
	list, err := openList(folder)
	if err != nil {
		return false
	}
	defer list.Close()
	_, err = list.Readdirnames(1)
	return errors.Is(err, io.EOF)
}
