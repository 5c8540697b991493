package privilege

import (
	"context"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
)

// Stray is an entry in the product's part of the volume that the service user does not own.
type Stray struct {
	Path string
	UID  int
	// AtBoot is set when the entry is near enough to the top for the next boot to repair it.
	AtBoot bool
}

// Strays calls found for each Stray, until found returns false or ctx ends. Unlike the repair at boot it
// walks to any depth, but not into a stray folder, another mount, or a sandbox's files.
func Strays(ctx context.Context, dataDir string, uid int, found func(Stray) bool) {
	dir := resolve(dataDir).end
	mounts, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(dir)) // If this fails, no entry is skipped as a mount.
	mounted := make(map[string]bool, len(mounts))
	for _, mount := range mounts {
		mounted[mount.Mountpoint] = true
	}
	more := true
	for _, name := range ownedNames() {
		// A folder that cannot be listed is skipped.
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
				more = found(Stray{Path: path, UID: owner, AtBoot: strings.Count(rel, "/") <= scanDepth(name)})
			}
			if _, inside := inSandboxes(rel); entry.IsDir() && (inside || owner != uid || mounted[path]) {
				return fs.SkipDir
			}
			return nil
		})
	}
}

// ownerOfEntry returns an entry's uid, or fallback if the entry no longer exists.
func ownerOfEntry(entry fs.DirEntry, fallback int) int {
	info, err := entry.Info()
	if err != nil {
		return fallback
	}
	return int(info.Sys().(*syscall.Stat_t).Uid)
}
