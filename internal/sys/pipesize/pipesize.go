// Package pipesize enlarges a pipe once it carries a lot of data, so that its two ends wake each other less
// often. Enlarging every pipe would use up the kernel's per-user limit, which the whole host shares.
package pipesize

import (
	"os"

	"golang.org/x/sys/unix"
)

const usual, wide = 64 << 10, 512 << 10

// File is a file that may be a pipe. One goroutine at a time may read or write it.
type File struct {
	file    *os.File
	widened bool
}

// Of wraps a file.
func Of(file *os.File) *File { return &File{file: file} }

func (f *File) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	f.fit(n)
	return n, err
}

func (f *File) Write(p []byte) (int, error) {
	f.fit(len(p))
	return f.file.Write(p)
}

// Splice moves up to n bytes from a descriptor into the pipe, with no copy through this process.
// It fails with EINVAL if the file is no pipe.
func (f *File) Splice(from uintptr, n int) (int, error) {
	f.fit(n)
	raw, err := f.file.SyscallConn()
	if err != nil {
		return 0, err
	}
	var moved int64
	if closed := raw.Control(func(fd uintptr) { moved, err = unix.Splice(int(from), nil, int(fd), nil, n, 0) }); closed != nil {
		return 0, closed
	}
	return max(int(moved), 0), err
}

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

// fit enlarges the pipe after the first large transfer. It is only an optimisation, so it ignores errors.
func (f *File) fit(moved int) {
	if f.widened || moved < usual {
		return
	}
	f.widened = true
	if raw, err := f.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if size, err := unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0); err == nil && size < wide {
				_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, wide)
			}
		})
	}
}
