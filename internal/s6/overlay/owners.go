package overlay

import (
	"path/filepath"
	"slices"
	"syscall"

	"hermes-supervisor/internal/sys/privilege"
)

// superviseDir is where s6 keeps a service's control pipe. Here only its owner matters.
const superviseDir = "supervise"

// MayControl reports whether uid owns a service's working folder, or the supervise folder in that.
// Under s6 either lets a user control the service.
func (o *Overlay) MayControl(uid int, name string) bool {
	s, known := o.service(name)
	return known && !s.Oneshot && o.ownsAny(uid, s.Process.Dir, filepath.Join(s.Process.Dir, superviseDir))
}

// MayScan reports whether uid owns the scan folder, and so may add and remove services.
func (o *Overlay) MayScan(uid int) bool { return o.active && o.ownsAny(uid, o.scanDir) }

func (o *Overlay) ownsAny(uid int, dirs ...string) (owns bool) {
	_ = o.disk.Do(func() error {
		return privilege.AsRoot(func() error { // Only owners are read here.
			owns = slices.ContainsFunc(dirs, func(dir string) bool {
				var stat syscall.Stat_t
				return syscall.Lstat(dir, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFDIR && int(stat.Uid) == uid
			})
			return nil
		})
	})
	return owns
}
