// Package proc starts, awaits and ends a sandbox's processes, and goes on working when the
// sandbox is at its process limit.
package proc

import (
	"errors"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
)

// Reaper collects all of this program's children, so that waiting for one costs no thread.
// Nothing else in the program may wait for a process.
type Reaper struct {
	// mu is held over "fork and register" and over "collect and look up".
	mu       sync.Mutex
	children map[int]*Process
}

// NewReaper starts collecting children.
func NewReaper() *Reaper {
	r := &Reaper{children: map[int]*Process{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			r.collect()
		}
	}()
	return r
}

func (r *Reaper) collect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if pid <= 0 {
			return
		}
		if child := r.children[pid]; child != nil {
			delete(r.children, pid)
			child.Code = status.ExitStatus()
			if status.Signaled() {
				child.Code = 128 + int(status.Signal())
			}
			close(child.Exited)
		}
	}
}

// Process is a child that leads a session of its own.
type Process struct {
	Tree Tree
	// Exited is closed once Code is set.
	Exited chan struct{}
	Code   int
}

// Spec says what to start.
type Spec struct {
	Path      string
	Argv, Env []string
	Dir       string
	Files     []uintptr
	// Terminal makes the first file the controlling terminal.
	Terminal bool
}

// Start starts a process. It dies with this program.
func (r *Reaper) Start(spec Spec) (*Process, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pid, err := syscall.ForkExec(spec.Path, spec.Argv, &syscall.ProcAttr{
		Dir: spec.Dir, Env: spec.Env, Files: spec.Files,
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: spec.Terminal, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		return nil, err
	}
	// When memory runs out the kernel should pick a command, not sandboxd. Where this cannot be
	// written it picks the largest process, which is nearly always the same.
	_ = os.WriteFile("/proc/"+strconv.Itoa(pid)+"/oom_score_adj", []byte("500"), 0)
	child := &Process{Tree: TreeOf(pid), Exited: make(chan struct{})}
	r.children[pid] = child
	return child, nil
}
