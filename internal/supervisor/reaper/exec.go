package reaper

import (
	"errors"
	"os"
	"syscall"

	"hermes-supervisor/internal/sys/identity"
)

// Exec replaces this process with a program, as Start would run it, and returns the errors that Start would.
func Exec(program string, argv, env []string) error {
	err := syscall.Exec(program, argv, env)
	if errors.Is(err, syscall.ENOEXEC) && isScript(program) {
		err = syscall.Exec("/bin/sh", append([]string{"sh", program}, argv[1:]...), env)
	}
	return explain(Command{User: identity.Identity{UID: os.Geteuid()}}, program, err)
}
