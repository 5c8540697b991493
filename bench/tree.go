package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// setUp is how to run one supervisor.
type setUp struct {
	name      string
	argv, env []string
	// stop is the signal that makes it stop its services and exit.
	stop syscall.Signal
}

// tree is a running supervisor and all that it started.
type tree struct {
	setUp
	cmd     *exec.Cmd
	started time.Time
	// output holds its stdout and stderr.
	output *os.File
	ended  bool
}

func (b *bench) start(s setUp) (*tree, error) {
	// In a folder of its own, one contender's output cannot wake another that watches the folders above its files.
	dir, err := os.MkdirTemp(b.ram, "output-")
	if err != nil {
		return nil, err
	}
	output, err := os.Create(filepath.Join(dir, "output"))
	if err != nil {
		return nil, err
	}
	// The process must outlive an interrupt, so that end still finds all its descendants under it.
	cmd := command(context.Background(), s.env, s.argv...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, &syscall.SysProcAttr{Setsid: true}
	t := &tree{setUp: s, cmd: cmd, output: output, started: time.Now()}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, output.Close())
	}
	return t, nil
}

// annotate adds the supervisor's name and final output to an error.
func (t *tree) annotate(err error) error {
	if err == nil {
		return nil
	}
	output, _ := os.ReadFile(t.output.Name())
	return fmt.Errorf("%s: %w\n%s", t.name, err, output[max(len(output)-600, 0):])
}

func procPath(pid int, file string) string { return "/proc/" + strconv.Itoa(pid) + "/" + file }

// pids returns the supervisor and its descendants, parents first.
func (t *tree) pids() []int {
	children := make(map[int][]int)
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile(procPath(pid, "stat")) // The process may have exited.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
			parent, _ := strconv.Atoi(string(fields[1]))
			children[parent] = append(children[parent], pid)
		}
	}
	pids := []int{t.cmd.Process.Pid}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}

// end asks the supervisor to stop, and returns the time until its last process has exited. A process that is
// still running after stepTimeout is killed.
func (t *tree) end() (took time.Duration, err error) {
	if t.ended {
		return 0, nil
	}
	t.ended = true
	defer t.output.Close()
	var handles []int
	for _, pid := range t.pids() {
		if fd, err := unix.PidfdOpen(pid, 0); err == nil {
			handles = append(handles, fd)
		} else if !errors.Is(err, unix.ESRCH) {
			_ = t.cmd.Process.Signal(t.stop)
			return 0, fmt.Errorf("cannot watch pid %d: %w", pid, err)
		}
	}
	start := time.Now()
	err = t.cmd.Process.Signal(t.stop)
	for _, fd := range handles {
		if !awaitReadable(fd, start.Add(stepTimeout)) {
			err = errors.New("it left a process running")
			_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
			awaitReadable(fd, time.Now().Add(time.Second))
		}
	}
	took = time.Since(start)
	if exit := t.cmd.Wait(); err == nil && t.name == ours {
		err = exit
	}
	for _, fd := range handles {
		_ = unix.Waitid(unix.P_PIDFD, fd, nil, unix.WEXITED|unix.WNOHANG, nil) // Only orphans are left to reap.
		unix.Close(fd)
	}
	return took, t.annotate(err)
}

func awaitReadable(fd int, deadline time.Time) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, max(int(time.Until(deadline).Milliseconds()), 0))
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// pss returns the processes' proportional set size: each shared page is divided among those that map it.
func pss(pids ...int) (total int64, err error) {
	for _, pid := range pids {
		size := procBytes(procPath(pid, "smaps_rollup"), "Pss")
		if size == 0 {
			return 0, fmt.Errorf("cannot read the memory of pid %d", pid)
		}
		total += size
	}
	return total, nil
}

// cpuTime reads the processes' own CPU clocks, which count nanoseconds where /proc counts ticks.
func cpuTime(pids []int) (total time.Duration, err error) {
	const schedulerClock = 2
	for _, pid := range pids {
		var used unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &used); err != nil {
			return 0, fmt.Errorf("cannot read the CPU time of pid %d: %w", pid, err)
		}
		total += time.Duration(used.Nano())
	}
	return total, nil
}
