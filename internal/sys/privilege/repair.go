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

	"hermes-supervisor/internal/sys/confine/agentgid"
	"hermes-supervisor/internal/sys/identity"
)

const (
	// scanEntries bounds the entries checked in one top entry or profile that has the right owner, so that
	// boot time does not grow with the volume.
	scanEntries = 250
	// maxFailures ends a repair on a file system that rejects every chown.
	maxFailures = 100
	// maxDepth keeps a deep tree from using up the descriptors.
	maxDepth = 200
	// unlimited is the depth of a walk that has no limit.
	unlimited = math.MaxInt
	// taskFolderDepth is how deep the gateway's own folders go in sandboxes/: docker/<task>.
	taskFolderDepth = 2
)

// repair changes the owner of entries to the service user. It opens each entry relative to its folder's
// descriptor and changes it through its own, so it never follows a link that is swapped in meanwhile. It
// changes a folder after its contents, so an interrupted repair resumes at the next boot.
type repair struct {
	dir  string
	user identity.Identity
	// fixGroup is set when the operator asked for a gid. Otherwise a different group is no reason for a
	// repair.
	fixGroup bool
	// mounts holds the mount points below dir. If they are unknown it is nil, and device is compared instead.
	mounts map[string]bool
	device uint64
	// links holds the names seen so far of each file that has hard links, by inode.
	links        map[uint64][]string
	scanBudget   int
	failures     int
	firstFailure string
}

func newRepair(dir string, user identity.Identity) *repair {
	r := &repair{dir: dir, user: user, fixGroup: isChosenGroup(user.GID), links: make(map[uint64][]string)}
	if mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir)); err == nil {
		r.mounts = make(map[string]bool)
		for _, mount := range mounts {
			r.mounts[strings.TrimPrefix(mount.Mountpoint, dir+"/")] = true
		}
	}
	return r
}

func (r *repair) wrongOwner(stat unix.Stat_t) bool {
	return int(stat.Uid) != r.user.UID || (r.fixGroup && int(stat.Gid) != r.user.GID && !agentgid.Is(int(stat.Gid)))
}

func (r *repair) volume(top int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(top, &stat); err != nil {
		return err
	}
	r.device = stat.Dev
	for _, name := range ownedNames() {
		r.scanBudget = scanEntries
		if r.wrongOwner(stat) {
			r.entry(top, name, unlimited)
		} else {
			r.entry(top, name, scanDepth(name))
		}
	}
	if !r.wrongOwner(stat) {
		return nil
	}
	// The image's /opt/data is world-writable until the service user is known.
	const open = unix.S_ISVTX | 0o777
	closed := stat.Mode&0o7777 == open && isEmpty(top) && unix.Fchmodat(top, ".", 0o755, 0) == nil
	err := r.chown(top, ".")
	if err != nil && closed {
		_ = unix.Fchmodat(top, ".", open, 0) // If this fails too, the later check for write access reports it.
	}
	return err
}

// entry repairs one entry and, if it is a folder, depth levels below it. A folder with the wrong owner is
// walked completely.
func (r *repair) entry(parent int, rel string, depth int) {
	if r.mounts[rel] || r.failures >= maxFailures {
		return
	}
	var stat unix.Stat_t
	name := path.Base(rel)
	err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || (!r.wrongOwner(stat) && (depth == 0 || !isType(stat, unix.S_IFDIR))) {
		return
	}
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		r.recordFailure(rel, err)
		return
	}
	defer unix.Close(fd)
	if unix.Fstat(fd, &stat) != nil || !r.mayTouch(rel, stat) {
		return
	}
	if isType(stat, unix.S_IFDIR) {
		if r.wrongOwner(stat) {
			depth = unlimited
		}
		r.folder(fd, rel, depth)
	}
	if r.wrongOwner(stat) && r.allNamesAreOurs(rel, stat) {
		_ = r.chown(fd, rel) // A failure is counted for the warning.
	}
}

func (r *repair) mayTouch(rel string, stat unix.Stat_t) bool {
	if isType(stat, unix.S_IFBLK) || isType(stat, unix.S_IFCHR) || (r.mounts == nil && stat.Dev != r.device) {
		return false
	}
	// In sandboxes/, repair only the folders that a former service user made for its tasks.
	level, inside := inSandboxes(rel)
	return !inside || level == 0 || (isType(stat, unix.S_IFDIR) && stat.Uid != 0)
}

// allNamesAreOurs is false for a file with hard links until all of its names have been seen. A file that also
// has a name elsewhere may belong to someone else.
func (r *repair) allNamesAreOurs(rel string, stat unix.Stat_t) bool {
	if isType(stat, unix.S_IFDIR) || stat.Nlink <= 1 {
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
	if level, inside := inSandboxes(rel); inside && level >= taskFolderDepth {
		return
	}
	if strings.Count(rel, "/") >= maxDepth {
		r.recordFailure(rel, fmt.Errorf("it is more than %d folders deep", maxDepth))
		return
	}
	list, err := openList(fd)
	if err == nil {
		defer list.Close()
		err = r.entries(fd, list, rel, depth)
	}
	if err != nil && depth == unlimited {
		r.recordFailure(rel, err)
	}
}

func (r *repair) entries(fd int, list *os.File, rel string, depth int) error {
	for r.failures < maxFailures {
		names, err := list.Readdirnames(scanEntries)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			child := rel + "/" + name
			switch {
			case depth == unlimited:
				r.entry(fd, child, unlimited)
			case isProfile(child):
				r.scanBudget = scanEntries
				r.entry(fd, child, depth-1)
			case r.scanBudget > 0:
				r.scanBudget--
				r.entry(fd, child, depth-1)
			default:
				return nil
			}
		}
	}
	return nil
}

func (r *repair) chown(fd int, rel string) error {
	err := unix.Fchownat(fd, "", r.user.UID, r.user.GID, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		r.recordFailure(rel, err)
	}
	return err
}

func (r *repair) recordFailure(rel string, err error) {
	if r.failures++; r.failures > 1 {
		return
	}
	r.firstFailure = fmt.Sprintf("cannot give %s to %s: %v", path.Join(r.dir, rel), describe(r.user), err)
	capability := unix.CAP_CHOWN
	if errors.Is(err, unix.EACCES) {
		capability = unix.CAP_DAC_OVERRIDE
	}
	if fix := Missing(capability); fix != "" {
		r.firstFailure += ": " + fix
	}
}

func (r *repair) warnings() []string {
	var warnings []string
	if r.failures > 1 {
		warnings = append(warnings, fmt.Sprintf("%s (and at least %d more)", r.firstFailure, r.failures-1))
	} else if r.failures == 1 {
		warnings = append(warnings, r.firstFailure)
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
