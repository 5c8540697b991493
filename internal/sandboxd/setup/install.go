package setup

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"hermes-supervisor/internal/sandbox/wire"
)

// Install fills dir as a backend's copy would have, for a sandboxd that runs from a mount. It has
// to be called by root, in the process that keeps the container alive.
func Install(dir string) error {
	state := filepath.Join(dir, "state")
	if err := errors.Join(os.MkdirAll(state, 0o755), os.Chmod(state, os.ModeSticky|0o777)); err != nil {
		return err
	}
	program := filepath.Base(wire.MountedProgram)
	entries, err := os.ReadDir(wire.SocketDir)
	for _, entry := range entries {
		if entry.Type().IsRegular() && entry.Name() != program {
			err = errors.Join(err, copyFile(filepath.Join(wire.SocketDir, entry.Name()), filepath.Join(dir, entry.Name())))
		}
	}
	// The link leads to the file that runs, which nobody can change or replace, whoever can write to the mount later.
	link := filepath.Join(dir, program)
	return errors.Join(err, os.RemoveAll(link), os.Symlink("/proc/"+strconv.Itoa(os.Getpid())+"/exe", link))
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err := errors.Join(err, os.RemoveAll(to)); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = target.ReadFrom(source)
	return errors.Join(err, target.Close())
}
