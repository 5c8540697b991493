// Package install tells one install's sandboxes from another's on a shared engine, and holds the
// locks that the install's processes share.
package install

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sys/safefile"
)

// File is the path of the file that holds the install's id. Its bytes, far past its end, also serve
// as locks: one for each task and one for each living process.
type File string

// Of returns the file of the install on a data volume.
func Of(volume string) File { return File(filepath.Join(volume, ".install-id")) }

// Exists is false for an install that has never reached an engine.
func (f File) Exists() bool {
	_, err := os.Lstat(string(f))
	return !errors.Is(err, os.ErrNotExist)
}

// ID reads the id, making it on first use. Racing makers each append a line, and all read the first.
func (f File) ID() (string, error) {
	read := func() (string, error) {
		data, err := safefile.ReadText(string(f))
		first, _, _ := bytes.Cut(bytes.TrimSpace(data), []byte("\n"))
		return string(bytes.TrimSpace(first)), err
	}
	if id, err := read(); id != "" || err != nil && !errors.Is(err, os.ErrNotExist) {
		return id, err
	}
	file, err := safefile.Open(string(f), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err == nil {
		_, err = file.WriteString(rand.Text() + "\n")
		err = errors.Join(err, file.Sync(), file.Close(), safefile.SyncDir(filepath.Dir(string(f))))
	}
	if err != nil {
		return "", fmt.Errorf("cannot record this install's id: %w", err)
	}
	return read()
}

// lockFor names one byte of the file. Such a lock works across containers, and dies with its holder.
func lockFor(kind int16, name ...string) *unix.Flock_t {
	offset, _ := strconv.ParseInt(naming.Hash(name...)[:15], 16, 64) // 15 hex digits always fit
	return &unix.Flock_t{Type: kind, Whence: io.SeekStart, Start: offset, Len: 1}
}

// TaskLock returns the lock that keeps other processes from changing a task's sandbox. try takes it
// if it is free, and always succeeds where the volume has no locks. unlock must be called either way.
func (f File) TaskLock(profile, task string) (try func() bool, unlock func()) {
	file, err := safefile.Open(string(f), os.O_RDWR, 0)
	if err != nil {
		return func() bool { return true }, func() {}
	}
	return func() bool {
		return !errors.Is(unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, lockFor(unix.F_WRLCK, "task", profile, naming.Clean(task))), unix.EAGAIN)
	}, func() { _ = file.Close() }
}

// MarkAlive shows a process to be alive until the result is closed. That is nil if there is no file.
func (f File) MarkAlive(process string) *os.File {
	file, err := safefile.Open(string(f), os.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	// Where this fails so does IsDead's question, which then spares the sandbox.
	_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, lockFor(unix.F_RDLCK, "process", process))
	return file
}

// IsDead reports whether a process is known to have ended.
func (f File) IsDead(process string) bool {
	file, err := safefile.Open(string(f), os.O_RDONLY, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	lock := lockFor(unix.F_WRLCK, "process", process)
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, lock) == nil && lock.Type == unix.F_UNLCK
}
