// Package envdir reads a folder that has a file for each variable, as s6-envdir and with-contenv do.
package envdir

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

// Folder is such a folder, and how to read its files.
type Folder struct {
	Dir string
	// Whole takes all of a file and not its first line, and Exact keeps the space at the end.
	Whole, Exact bool
	// Limit is how many bytes of a file are read.
	Limit int64
	// NUL is what a NUL byte becomes.
	NUL string
}

// Container returns the container's environment, as with-contenv reads it.
func Container() Folder {
	return Folder{Dir: paths.S6Environment, Whole: true, Limit: safefile.Limit, NUL: "\n"}
}

// Value reads one variable. An empty file says that it is not to be set.
func (f Folder) Value(name string) (value string, set bool, err error) {
	file, err := safefile.Open(filepath.Join(f.Dir, name), os.O_RDONLY, 0)
	if err != nil {
		return "", false, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, f.Limit))
	value, blanks := string(data), "\n"
	if !f.Whole {
		value, _, _ = strings.Cut(value, "\n")
		blanks = value[len(strings.TrimRight(value, " \t\r")):]
	}
	if !f.Exact {
		value = strings.TrimSuffix(value, blanks)
	}
	return strings.ReplaceAll(value, "\x00", f.NUL), len(data) > 0, err
}

// Apply returns a copy of env, a list of NAME=value, in which the folder's variables are set or
// removed. Only a folder that is missing gives an error that is fs.ErrNotExist.
func (f Folder) Apply(env []string) ([]string, error) {
	entries, err := os.ReadDir(f.Dir)
	if err != nil {
		return nil, fmt.Errorf("unable to %w", err)
	}
	env = slices.Clone(env)
	for _, entry := range entries {
		name := entry.Name()
		if name[0] == '.' || strings.Contains(name, "=") {
			continue
		}
		value, set, err := f.Value(name)
		if err != nil {
			return nil, fmt.Errorf("unable to read the variable %s: %s", name, err.Error())
		}
		env = slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") })
		if set {
			env = append(env, name+"="+value)
		}
	}
	return env, nil
}
