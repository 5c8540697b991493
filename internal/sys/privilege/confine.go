// Package privilege holds all that PID 1 does with root's rights over files: it decides who the service user
// is, makes that user the owner of the data volume, and then gives those rights up.
package privilege

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
)

var confined atomic.Bool

// Confine makes every thread open and create files as user, while the process stays root for sending signals
// and starting children. From then on, a link that the user planted cannot lead to a file that the user could
// not open. It does nothing if this process is not root, or if user is root.
func Confine(user identity.Identity) error {
	if os.Geteuid() != 0 || user.UID == 0 {
		return nil
	}
	if err := syscall.Setgroups(user.Groups); err != nil {
		return cannotBecome(user, unix.CAP_SETGID, err)
	}
	for _, step := range []struct {
		call           uintptr
		id, capability int
		set            func(int) (int, error)
	}{
		{unix.SYS_SETFSGID, user.GID, unix.CAP_SETGID, unix.SetfsgidRetGid},
		{unix.SYS_SETFSUID, user.UID, unix.CAP_SETUID, unix.SetfsuidRetUid},
	} {
		if _, _, errno := syscall.AllThreadsSyscall(step.call, uintptr(step.id), 0, 0); errno != 0 {
			return fmt.Errorf("cannot give up root's file rights: %w; build with CGO_ENABLED=0", errno)
		}
		// These calls never report failure, so read the id back: passing -1 returns it unchanged.
		if id, _ := step.set(-1); id != step.id {
			return cannotBecome(user, step.capability, unix.EPERM)
		}
	}
	confined.Store(true)
	return nil
}

// Confined reports whether Confine has taken root's file rights away.
func Confined() bool { return confined.Load() }

// AsRoot calls f with root's file rights. Goroutines that f starts do not get them. It must never be used on
// a path that the service user can change.
func AsRoot(f func() error) error {
	if !confined.Load() {
		return f()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Neither switch can fail: 0 is the real uid, and Confine has set the other ids before.
	uid, _ := unix.SetfsuidRetUid(0)
	gid, _ := unix.SetfsgidRetGid(os.Getegid())
	defer func() {
		_ = unix.Setfsgid(gid)
		_ = unix.Setfsuid(uid)
	}()
	return f()
}

// access asks the kernel whether user may list and write a folder, so that ACLs, NFS and read-only mounts are
// all taken into account. denied is the kernel's answer; err means that the check could not be made.
func access(dir string, user identity.Identity) (denied, err error) {
	const all = unix.R_OK | unix.W_OK | unix.X_OK
	if os.Geteuid() != 0 || user.UID == 0 {
		return unix.Access(dir, all), nil
	}
	groups, err := os.Getgroups()
	if err != nil {
		return nil, err
	}
	// access(2) uses the real ids. This thread changes them, and can restore them because it stays
	// effectively root.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func(uid, gid int) {
		_ = setReal(unix.SYS_SETRESUID, uid)
		_ = setReal(unix.SYS_SETRESGID, gid)
		_ = unix.Setgroups(groups)
	}(os.Getuid(), os.Getgid())
	if err := unix.Setgroups(user.Groups); err != nil {
		return nil, cannotBecome(user, unix.CAP_SETGID, err)
	}
	if err := setReal(unix.SYS_SETRESGID, user.GID); err != nil {
		return nil, cannotBecome(user, unix.CAP_SETGID, err)
	}
	if err := setReal(unix.SYS_SETRESUID, user.UID); err != nil {
		return nil, cannotBecome(user, unix.CAP_SETUID, err)
	}
	return unix.Access(dir, all), nil
}

func setReal(call uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(call, uintptr(id), unchanged, unchanged); errno != 0 {
		return errno
	}
	return nil
}

func cannotBecome(user identity.Identity, capability int, err error) error {
	if fix := Missing(capability); fix != "" {
		return exitcode.Errorf(exitcode.BadConfig, "cannot act as %s: %s, or start with --user %d:%d", describe(user), fix, user.UID, user.GID)
	}
	return exitcode.Errorf(exitcode.BadConfig, "cannot act as %s: %w; in a user namespace, set HERMES_UID and HERMES_GID to ids that it maps", describe(user), err)
}

func describe(user identity.Identity) string {
	return fmt.Sprintf("%s (uid %d, gid %d)", user.Name, user.UID, user.GID)
}
