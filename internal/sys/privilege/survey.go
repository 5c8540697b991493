package privilege

import (
	"context"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
)

// Stray is an entry in our part of the volume that does not belong to the service user.
type Stray struct {
	Path string
	UID  int
	// AtBoot is set when it lies near enough to the top for a boot to find it and give it back.
	AtBoot bool
}

// Strays calls found for each such entry, until that returns false or ctx ends. Unlike a boot it
// walks to any depth, but not into a stray folder, another mount, or a sandbox's files.
func Strays(ctx context.Context, dataDir string, uid int, found func(Stray) bool) {
	dir := resolve(dataDir).end
	mounts, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(dir)) // Then every entry is looked at.
	mounted := make(map[string]bool, len(mounts))
	for _, mount := range mounts {
		mounted[mount.Mountpoint] = true
	}
	more := true
	for _, name := range ownedNames() {
		// What cannot be listed has no strays to report.
		_ = filepath.WalkDir(filepath.Join(dir, name), func(path string, entry fs.DirEntry, err error) error {
			if !more || ctx.Err() != nil {
				return fs.SkipAll
			}
			if err != nil {
				return nil
			}
			rel := strings.TrimPrefix(path, dir+"/")
			owner := ownerOfEntry(entry, uid)
			if owner != uid && !mounted[path] {
				more = found(Stray{Path: path, UID: owner, AtBoot: strings.Count(rel, "/") <= glanceDepth(name)})
			}
			if _, inside := inSandboxes(rel); entry.IsDir() && (inside || owner != uid || mounted[path]) {
				return fs.SkipDir
			}
			return nil
		})
	}
}

// ownerOfEntry returns otherwise for an entry that has gone.
func ownerOfEntry(entry fs.DirEntry, otherwise int) int {
	info, err := entry.Info()
	if err != nil {
		return otherwise
	}
	return int(info.Sys().(*syscall.Stat_t).Uid)
}
