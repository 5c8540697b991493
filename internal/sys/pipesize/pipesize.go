// Package pipesize enlarges a pipe once it carries a lot of data, so that its two ends wake each other less
// often. Enlarging every pipe would use up the kernel's per-user limit, which the whole host shares.
package pipesize

import (
	"io"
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

// ReadFrom is for bulk data, which os.File takes from a socket with no copy through this process.
func (f *File) ReadFrom(r io.Reader) (int64, error) {
	f.fit(usual)
	return f.file.ReadFrom(r)
}

// Splice moves up to n bytes from a descriptor into the pipe, with no copy through this process.
// It fails with EINVAL if the file is no pipe.
func (f *File) Splice(from uintptr, n int) (int, error) {
	f.fit(n)
	return f.splice(func(fd int) (int64, error) { return unix.Splice(int(from), nil, fd, nil, n, 0) })
}

// Waiting returns how many bytes the pipe holds, and 0 for any other file.
func (f *File) Waiting() (n int) {
	if raw, err := f.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // A read reports whatever fails here.
			if _, notPipe := unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0); notPipe == nil {
				n, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ)
			}
		})
	}
	f.fit(n)
	return n
}

// SpliceTo moves up to n bytes from the pipe to a descriptor, with no copy through this process.
func (f *File) SpliceTo(to uintptr, n int) (int, error) {
	return f.splice(func(fd int) (int64, error) { return unix.Splice(fd, nil, int(to), nil, n, unix.SPLICE_F_NONBLOCK) })
}

func (f *File) splice(move func(fd int) (int64, error)) (int, error) {
	raw, err := f.file.SyscallConn()
	if err != nil {
		return 0, err
	}
	var moved int64
	if closed := raw.Control(func(fd uintptr) { moved, err = move(int(fd)) }); closed != nil {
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
