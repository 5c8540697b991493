// Package landlock takes rights over files from a thread and all that it runs.
package landlock

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Access is a set of Landlock's rights over files.
type Access uint64

// The rights that a rule can give.
const (
	List Access = unix.LANDLOCK_ACCESS_FS_READ_DIR
	Read Access = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE
	// All is every right up to truncation, the last that leastABI knows.
	All Access = unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1

	// Listen is the right to make a unix socket. It is part of All.
	Listen Access = unix.LANDLOCK_ACCESS_FS_MAKE_SOCK

	// connect is the right to reach a unix socket that a process outside has made.
	connect Access = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	// move is the right to rename and link between folders, which every ruleset takes unless it gives it.
	move Access = unix.LANDLOCK_ACCESS_FS_REFER

	onFiles = connect | Read | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
)

// Before leastABI an agent could empty any file of its user. From SignalsABI on it can signal only what it started.
// From ConnectABI on, a process can be kept from connecting to a socket.
const (
	leastABI   = 3
	SignalsABI = 6
	ConnectABI = 9
)

// Rule gives access to a path and to all beneath it, but for the exceptions. No path has a link in it.
// An exception may have a *, which is matched in the same listing that grants the entries beside it.
//
// Landlock has no exceptions, so the entries beside the way to one are granted one by one. The folders on that way
// get nothing, and neither does what appears in them later.
type Rule struct {
	Path   string
	Access Access
	Except []string
}

// ABI returns the version of the kernel's Landlock. The error says why it cannot confine an agent.
func ABI() (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	switch {
	case errno == unix.EOPNOTSUPP:
		return 0, errors.New("the kernel has Landlock turned off; add landlock to its lsm= boot parameter")
	case errno != 0:
		return 0, fmt.Errorf("the kernel has no Landlock, or a seccomp profile blocks it (%w); use Linux 6.2 or later, with the engine's default profile", errno)
	case abi < leastABI:
		return 0, fmt.Errorf("the kernel's Landlock is version %d, which lets an agent empty others' files; use Linux 6.2 or later", abi)
	}
	return int(abi), nil
}

// Restrict takes from this thread, and from all that it runs, any access that the rules do not give. The caller has
// locked the thread, and execs from it.
func Restrict(rules []Rule) error {
	abi, err := ABI()
	if err != nil {
		return err
	}
	handled := unix.LandlockRulesetAttr{Handled_access_fs: uint64(All)}
	if abi >= SignalsABI {
		handled.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	return apply(handled, rules)
}

// KeepSocketsOut stops this thread, and all that it runs, from making a unix socket in some folders, and from
// ConnectABI on also from connecting to one there. Their parents get the same, and so does what is later made in those.
func KeepSocketsOut(dirs []string) error {
	abi, err := ABI()
	if err != nil {
		return err
	}
	sockets := Listen
	if abi >= ConnectABI {
		sockets |= connect
	}
	return apply(unix.LandlockRulesetAttr{Handled_access_fs: uint64(sockets | move)}, []Rule{{Path: "/", Access: move}, {Path: "/", Access: sockets, Except: dirs}})
}

func apply(handled unix.LandlockRulesetAttr, rules []Rule) error {
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return fmt.Errorf("cannot make a Landlock ruleset: %w", errno)
	}
	defer unix.Close(int(ruleset))
	for _, rule := range rules {
		for _, path := range rule.expand(rule.Path) {
			if err := grant(ruleset, path, rule.Access); err != nil {
				return fmt.Errorf("cannot add a Landlock rule for %s: %w", path, err)
			}
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("cannot set no_new_privs: %w", err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return fmt.Errorf("cannot apply the Landlock rules: %w", errno)
	}
	return nil
}

// expand returns the largest trees at or beneath path that hold no exception.
func (r Rule) expand(path string) (trees []string) {
	whole, names := true, namesOf(path)
	for _, except := range r.Except {
		hidden := namesOf(except)
		if common := min(len(hidden), len(names)); !slices.EqualFunc(hidden[:common], names[:common], standsFor) {
			continue
		}
		if whole = false; len(hidden) <= len(names) {
			return nil
		}
	}
	if whole {
		return []string{path}
	}
	entries, _ := os.ReadDir(path) // What cannot be listed is not granted.
	for _, entry := range entries {
		trees = append(trees, r.expand(filepath.Join(path, entry.Name()))...)
	}
	return trees
}

func namesOf(path string) []string {
	return strings.FieldsFunc(path, func(c rune) bool { return c == '/' })
}

// standsFor reports whether a name in an exception is this one, or has a * that matches it.
func standsFor(pattern, name string) bool {
	if pattern == name || !strings.Contains(pattern, "*") {
		return pattern == name
	}
	matches, _ := filepath.Match(pattern, name) // A malformed pattern is a plain name.
	return matches
}

// grant follows no link, so that one which is swapped in cannot turn a rule on to something else.
func grant(ruleset uintptr, path string, access Access) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return err
	} else if err != nil {
		return nil //nolint:nilerr // It is a link, is gone or is out of this user's reach, and needs no rule.
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		access &= onFiles
	}
	if access == 0 {
		return nil
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: uint64(access), Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 && errno != unix.EBADFD { // That is a mounted namespace or the like, which takes no rule.
		return errno
	}
	return nil
}
