// Package stdio turns a child process's stdin and stdout into one stream.
package stdio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// Stream is a socket whose other end is the stdin and stdout of a process. When that ends, Read's error quotes its stderr.
type Stream struct {
	*os.File
	// stderr may be read once exited is closed.
	stderr bytes.Buffer
	exited chan struct{}
}

// Start starts `sandboxd attach`, or a program that runs it.
func Start(cmd *exec.Cmd) (*Stream, error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(fds[1]), "sandboxd")
	defer theirs.Close()
	s := &Stream{File: os.NewFile(uintptr(fds[0]), "sandboxd"), exited: make(chan struct{})}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs, theirs, &s.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C is for the caller to pass on.
	if err := cmd.Start(); err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot start sandboxd: %w", err)
	}
	go func() {
		_ = cmd.Wait() // Its stderr says more than its exit code.
		close(s.exited)
	}()
	return s, nil
}

func (s *Stream) Read(p []byte) (int, error) {
	n, err := s.File.Read(p)
	if errors.Is(err, io.EOF) {
		if <-s.exited; s.stderr.Len() > 0 {
			err = errors.New(strings.TrimSpace(s.stderr.String()))
		}
	}
	return n, err
}
