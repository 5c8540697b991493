package safefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// ErrLeavesProfile is the reason for refusing a path after Confine. It comes wrapped in an *fs.PathError.
var ErrLeavesProfile error = leavesError{}

type leavesError struct{}

func (leavesError) Error() string {
	return "a link on this path is absolute or leads out of the profile, which isolation does not allow; put the file itself there"
}

// Is lets callers treat it as they treat any other link that cannot be followed.
func (leavesError) Is(target error) bool { return target == unix.ELOOP }

// volumes holds the data folder as it was given, and without links. It is nil until Confine is called.
var volumes atomic.Pointer[[2]string]

// Confine keeps this package, for the rest of the process, from following a link out of a profile of
// this data folder. An isolated agent can put one anywhere in its home at any moment, for a process with
// more rights to follow. Paths outside the folder are not affected. Only tests call the function that it returns.
func Confine(volume string) (undo func()) {
	resolved, err := filepath.EvalSymlinks(volume)
	if err != nil {
		resolved = volume
	}
	before := volumes.Swap(&[2]string{filepath.Clean(volume), filepath.Clean(resolved)})
	return func() { volumes.Store(before) }
}

// route is the way to a path that is confined: from the volume to a profile's home, and from there to the file.
type route struct{ volume, home, rest string }

func routeTo(path string) (route, bool) {
	known := volumes.Load()
	if known == nil {
		return route{}, false
	}
	path, _ = filepath.Abs(path) // Without a working folder, a relative path leads nowhere.
	for _, volume := range known {
		if rest, inside := strings.CutPrefix(path, strings.TrimSuffix(volume, "/")+"/"); inside {
			if names := strings.SplitN(rest, "/", 3); len(names) > 1 && names[0] == "profiles" {
				return route{volume, names[0] + "/" + names[1], append(names, ".")[2]}, true
			}
			return route{volume, ".", rest}, true
		}
	}
	return route{}, false
}

// open has the kernel resolve each leg, so there is no moment between a check and the use.
func (r route) open(flag int, perm fs.FileMode) (int, error) {
	volume, err := unix.Open(r.volume, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(volume)
	if r.rest == "." {
		return openBeneath(volume, r.home, flag, perm)
	}
	home, err := openBeneath(volume, r.home, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(home)
	return openBeneath(home, r.rest, flag, perm)
}

func openBeneath(dir int, name string, flag int, perm fs.FileMode) (fd int, err error) {
	how := unix.OpenHow{Flags: uint64(flag | unix.O_CLOEXEC), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_MAGICLINKS}
	if flag&unix.O_CREAT != 0 {
		how.Mode = uint64(perm.Perm())
	}
	const tries = 8 // A rename anywhere on the machine makes the kernel give up on a "..".
	for range tries {
		if fd, err = unix.Openat2(dir, name, &how); !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			break
		}
	}
	if errors.Is(err, unix.EXDEV) {
		err = ErrLeavesProfile
	}
	return fd, err
}

// OpenFile is os.OpenFile, within the bounds that Confine sets. So are the functions below.
func OpenFile(path string, flag int, perm fs.FileMode) (*os.File, error) {
	r, confined := routeTo(path)
	if !confined {
		return os.OpenFile(path, flag, perm)
	}
	fd, err := r.open(flag, perm)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// at calls use with a name for path that no later link can redirect.
func at(path string, use func(fixed string) error) error {
	if _, confined := routeTo(path); !confined {
		return use(path)
	}
	f, err := OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	fixed := "/proc/self/fd/" + strconv.Itoa(int(f.Fd()))
	err = use(fixed)
	// The user is to read the path that they know.
	if e, ok := errors.AsType[*fs.PathError](err); ok && strings.HasPrefix(e.Path, fixed) {
		e.Path = path + e.Path[len(fixed):]
	}
	return err
}

// inParent is at for a call that follows no link in the path's last name.
func inParent(path string, use func(fixed string) error) error {
	if _, confined := routeTo(path); !confined {
		return use(path)
	}
	path = filepath.Clean(path)
	return at(filepath.Dir(path), func(dir string) error { return use(dir + "/" + filepath.Base(path)) })
}

// OpenRoot is os.OpenRoot.
func OpenRoot(dir string) (root *os.Root, err error) {
	if _, confined := routeTo(dir); !confined {
		return os.OpenRoot(dir)
	}
	// The "/." makes the open fail, instead of blocking, on a FIFO.
	err = at(dir, func(dir string) error { root, err = os.OpenRoot(dir + "/."); return err })
	return root, err
}

// ReadDir is os.ReadDir. An entry's Info is as it was when the folder was read.
func ReadDir(dir string) (entries []fs.DirEntry, err error) {
	if _, confined := routeTo(dir); !confined {
		return os.ReadDir(dir)
	}
	err = at(dir, func(dir string) error {
		listed, err := os.ReadDir(dir)
		for _, entry := range listed {
			if info, err := entry.Info(); err == nil {
				entries = append(entries, fs.FileInfoToDirEntry(info))
			}
		}
		return err
	})
	return entries, err
}

// Stat is os.Stat.
func Stat(path string) (fs.FileInfo, error) {
	if _, confined := routeTo(path); !confined {
		return os.Stat(path)
	}
	f, err := OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

// EvalSymlinks is filepath.EvalSymlinks.
func EvalSymlinks(path string) (resolved string, err error) {
	if _, confined := routeTo(path); !confined {
		return filepath.EvalSymlinks(path)
	}
	err = at(path, func(path string) error { resolved, err = os.Readlink(path); return err })
	return resolved, err
}

// Chmod is os.Chmod.
func Chmod(path string, mode fs.FileMode) error {
	return at(path, func(path string) error { return os.Chmod(path, mode) })
}

// Mkdir is os.Mkdir.
func Mkdir(dir string, perm fs.FileMode) error {
	return inParent(dir, func(dir string) error { return os.Mkdir(dir, perm) })
}

// MkdirAll is os.MkdirAll.
func MkdirAll(dir string, perm fs.FileMode) error {
	if _, confined := routeTo(dir); !confined {
		return os.MkdirAll(dir, perm)
	}
	info, err := Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err = MkdirAll(filepath.Dir(filepath.Clean(dir)), perm); err == nil {
			err = Mkdir(dir, perm)
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		info, err = Stat(dir)
	}
	if err == nil && !info.IsDir() {
		return &fs.PathError{Op: "mkdir", Path: dir, Err: unix.ENOTDIR}
	}
	return err
}

// Remove is os.Remove.
func Remove(path string) error { return inParent(path, os.Remove) }

// RemoveAll is os.RemoveAll.
func RemoveAll(path string) error {
	if err := inParent(path, os.RemoveAll); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Rename is os.Rename.
func Rename(from, to string) error { return inParents(from, to, os.Rename) }

// Link is os.Link.
func Link(from, to string) error { return inParents(from, to, os.Link) }

func inParents(from, to string, use func(from, to string) error) error {
	err := inParent(from, func(from string) error {
		return inParent(to, func(to string) error { return use(from, to) })
	})
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		e.Old, e.New = from, to
	}
	return err
}

// WriteFile is os.WriteFile for a regular file. Write is the one that survives a crash.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	f, err := Open(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
