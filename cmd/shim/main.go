// Command shim is `hermes` on PATH. Run by root, it becomes the service user, so that
// `docker exec` leaves no file that the gateways cannot use; then it execs hermesctl, or fastctl
// for the commands that start there.
//
// As `shim --user USER[:GROUP] COMMAND…` it runs any command as any user.
//
// It exits 126 when it cannot change user or run the program, and 127 when there is no such program.
//
// It lives for a moment, so the runtime need not read the container's CPU limit.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/config/verbs"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
)

const bootWait = 5 * time.Second

// Ids are changed on one thread only, and exec ends all the others. The runtime keeps init on the first
// thread, whereas runtime.LockOSThread would start another.
func init() { run() } //nolint:gochecknoinits // See above.

// main is never reached.
func main() {}

func run() {
	name := filepath.Base(os.Args[0])
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		check(errors.New("it would let anyone be anyone"), "refusing to run setuid or setgid")
	}
	if name == "shim" && len(os.Args) > 1 && os.Args[1] == "--user" {
		runAs(os.Args[2:])
	}
	self, err := os.Executable()
	check(err, "cannot find hermesctl")
	program := filepath.Join(filepath.Dir(self), "hermesctl")
	argv := append([]string{name}, os.Args[1:]...)
	keepRoot := slices.Contains([]string{"1", "true", "yes"}, strings.ToLower(os.Getenv("HERMES_DOCKER_EXEC_AS_ROOT")))
	if os.Geteuid() == 0 && !keepRoot {
		user, err := serviceUser()
		check(err, "cannot tell who the service user is (HERMES_DOCKER_EXEC_AS_ROOT=1 stays root)")
		check(errors.Join(os.Setenv("HOME", user.Home), os.Setenv("USER", user.Name), os.Setenv("LOGNAME", user.Name)), "cannot set the environment")
		if name == "hermes" && verbs.ForApp(argv[1:], true) {
			runDir := paths.FindRunDir()
			check(confine.HandOff(runDir, runDir.AppHelper(), user, program, argv), "cannot confine the app")
		}
		// Where the gateways themselves run as root there is nothing to drop.
		if user.UID != 0 {
			become(user)
		}
	}
	if verbs.Fast(argv[1:]) {
		_ = unix.Exec(filepath.Join(filepath.Dir(self), "fastctl"), argv, os.Environ()) // hermesctl can do without it.
	}
	check(unix.Exec(program, argv, os.Environ()), "cannot run "+program)
}

func runAs(args []string) {
	if len(args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: shim --user USER[:GROUP] COMMAND [ARGUMENT…]")
		os.Exit(exitcode.Usage)
	}
	user, err := identity.Lookup(args[0])
	check(err, "cannot change user")
	check(os.Setenv("HOME", user.Home), "cannot set HOME")
	check(confine.HandOffAs(user, args[1:]), "cannot confine "+args[1])
	become(user)
	program, err := exec.LookPath(args[1])
	if err == nil || errors.Is(err, exec.ErrDot) {
		err = unix.Exec(program, args[1:], os.Environ())
	}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		fail(exitcode.NotFound, args[1]+": not found")
	}
	check(err, "cannot run "+args[1])
}

// serviceUser asks the supervisor's identity file, or /etc/passwd when there is no supervisor.
func serviceUser() (identity.Identity, error) {
	for deadline := time.Now().Add(bootWait); ; time.Sleep(10 * time.Millisecond) {
		user, err := identity.Read(paths.FindRunDir().Identity())
		if !errors.Is(err, fs.ErrNotExist) {
			return user, err
		}
		if !booting() || time.Now().After(deadline) {
			return identity.Lookup(identity.Service)
		}
	}
}

// booting reports whether PID 1 is /init, the program that starts it, or `runc init` about to become it.
func booting() bool {
	line, _ := os.ReadFile("/proc/1/cmdline") // With no /proc there is nothing to wait for.
	args := strings.Split(string(line), "\x00")
	return slices.Contains(args, "/init") || slices.Contains(args[1:], "init")
}

func become(user identity.Identity) {
	to := "cannot become " + user.Name
	check(unix.Setgroups(user.Groups), to+": setgroups needs root with CAP_SETGID")
	check(setAll(unix.SYS_SETRESGID, user.GID, os.Getegid), to+": setgid needs root with CAP_SETGID")
	check(setAll(unix.SYS_SETRESUID, user.UID, os.Geteuid), to+": setuid needs root with CAP_SETUID")
}

// setAll sets this thread's real, effective and saved id, and reads it back.
func setAll(call uintptr, id int, get func() int) error {
	if _, _, errno := unix.RawSyscall(call, uintptr(id), uintptr(id), uintptr(id)); errno != 0 {
		return errno
	}
	if get() != id {
		return fmt.Errorf("asked for %d and got %d", id, get())
	}
	return nil
}

func check(err error, what string) {
	if err != nil {
		fail(exitcode.NotExecutable, what+": "+err.Error())
	}
}

func fail(code int, message string) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", filepath.Base(os.Args[0]), message)
	os.Exit(code)
}
