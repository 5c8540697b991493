// Package pipesize widens a pipe once it carries bulk, so that its two ends wake each other less
// often. Widening every pipe would use up the allowance that all processes of a user share, on the whole host.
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

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

// fit is only for speed, so it may fail.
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
