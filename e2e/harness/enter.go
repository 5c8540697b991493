package harness

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// execByEntering runs a command in the container's namespaces, with its capabilities, variables and folder, for a
// small part of what the engine and runc take. It leaves out the cgroup and the seccomp filter, so it is only for
// a container with default settings, and returns false for whatever the engine must do.
func (c *Container) execByEntering(t testing.TB, argv []string) (Result, bool) {
	t.Helper()
	ctx := withTimeout(t)
	found, err := engine(t).ContainerInspect(ctx, c.Name)
	if err != nil || found.State.Status != "running" || found.Config.User != "" || !isLocal(found.State.Pid, found.ID) {
		return Result{}, false
	}
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, "/", argv[1:]...)
	cmd.Args[0], cmd.Stdout, cmd.Stderr = argv[0], &stdout, &stderr
	cmd.Env = append([]string{"HOME=/root", "HOSTNAME=" + found.Config.Hostname}, found.Config.Env...)
	cmd.Dir = cmp.Or(found.Config.WorkingDir, "/")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = 2 * time.Second // The engine waits as long for the output of what a command leaves behind.
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // It stays locked, so the changed thread ends with this goroutine.
		started <- startInside(found.State.Pid, cmd)
	}()
	if <-started != nil {
		return Result{}, false
	}
	_ = cmd.Wait() // The status says all.
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	code := status.ExitStatus()
	if status.Signaled() {
		code = 128 + int(status.Signal())
	}
	return c.execResult(ctx, t, argv, code, stdout.String(), stderr.String()), true
}

// isLocal says whether pid is that container's on this machine, and has our user namespace.
func isLocal(pid int, id string) bool {
	groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/user", pid))
	ours, _ := os.Readlink("/proc/self/ns/user")
	return strings.Contains(string(groups), id) && theirs == ours
}

// startInside moves the calling thread into a process's namespaces, and starts cmd from there.
func startInside(pid int, cmd *exec.Cmd) error {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return err
	}
	_, bounds, _ := strings.Cut(string(status), "CapBnd:")
	kept, err := strconv.ParseUint(strings.Fields(bounds)[0], 16, 64)
	if err != nil {
		return err
	}
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(process)
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := unix.Setns(process, unix.CLONE_NEWNS|unix.CLONE_NEWPID|unix.CLONE_NEWNET|unix.CLONE_NEWUTS|unix.CLONE_NEWIPC); err != nil {
		return err
	}
	unix.Umask(0o022)
	for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
		if kept&(1<<capability) == 0 {
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
				return err
			}
		}
	}
	cmd.Path = lookPath(cmd.Args[0], cmd.Env)
	return cmd.Start()
}

// lookPath is exec.LookPath with the PATH of env. It returns nothing for a program that is not found.
func lookPath(program string, env []string) string {
	if strings.Contains(program, "/") {
		return program
	}
	at := slices.IndexFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })
	if at < 0 {
		return ""
	}
	for _, dir := range filepath.SplitList(strings.TrimPrefix(env[at], "PATH=")) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path
		}
	}
	return ""
}

// onlyAdds says whether flags of docker run only add mounts, variables or a network.
func onlyAdds(flags []string) bool {
	for pair := range slices.Chunk(flags, 2) {
		if !slices.Contains([]string{"-v", "-e", "--tmpfs", "--network", "--entrypoint"}, pair[0]) {
			return false
		}
	}
	return true
}
