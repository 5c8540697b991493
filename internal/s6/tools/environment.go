package tools

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/parse"
)

// envFolder is a folder with a file for each variable, and how to read those.
type envFolder struct {
	dir string
	// whole takes all of a file and not its first line, and exact keeps the space at the end.
	whole, exact bool
	limit        int64
	// nul is what a NUL becomes.
	nul string
}

// containerEnvironment is how with-contenv reads.
func containerEnvironment() envFolder {
	return envFolder{dir: paths.S6Environment, whole: true, limit: safefile.Limit, nul: "\n"}
}

// value reads one variable. An empty file says that it is not to be set.
func (e envFolder) value(name string) (value string, set bool, err error) {
	f, err := safefile.Open(filepath.Join(e.dir, name), os.O_RDONLY, 0)
	if err != nil {
		return "", false, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, e.limit))
	value, blanks := string(data), "\n"
	if !e.whole {
		value, _, _ = strings.Cut(value, "\n")
		blanks = value[len(strings.TrimRight(value, " \t\r")):]
	}
	if !e.exact {
		value = strings.TrimSuffix(value, blanks)
	}
	return strings.ReplaceAll(value, "\x00", e.nul), len(data) > 0, err
}

// apply sets the variables that some of the folder's entries stand for.
func (e envFolder) apply(entries []fs.DirEntry) error {
	for _, entry := range entries {
		name := entry.Name()
		if name[0] == '.' || strings.Contains(name, "=") {
			continue
		}
		value, set, err := e.value(name)
		switch {
		case err != nil:
		case set:
			err = os.Setenv(name, value)
		default:
			err = os.Unsetenv(name)
		}
		if err != nil {
			return fmt.Errorf("unable to read the variable %s: %w", name, err)
		}
	}
	return nil
}

func envdir(args []string) error {
	options, rest, err := parseOptions(args, "IifnLc:")
	if err != nil || len(rest) < 2 {
		return errUsage
	}
	folder, optional := envFolder{dir: rest[0], limit: 4096, nul: "\n"}, false
	for _, o := range options {
		switch o.letter {
		case 'I', 'i':
			optional = o.letter == 'I'
		case 'f':
			folder.whole = true
		case 'n':
			folder.exact = true
		case 'L':
			folder.limit = safefile.Limit
		case 'c':
			folder.nul = cmp.Or(o.value, "\n")[:1]
		}
	}
	entries, err := os.ReadDir(folder.dir)
	if err != nil && (!optional || !errors.Is(err, fs.ErrNotExist)) {
		return fmt.Errorf("unable to %w", err)
	}
	if err := folder.apply(entries); err != nil {
		return err
	}
	return become(rest[1:])
}

// withContenv changes nothing where the environment was never taken away: with S6_KEEP_ENV, and
// where the supervisor has written no folder.
func withContenv(args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	entries, err := os.ReadDir(paths.S6Environment)
	if parse.EnvOn("S6_KEEP_ENV") || errors.Is(err, fs.ErrNotExist) {
		return become(args)
	}
	path := os.Getenv("PATH")
	os.Clearenv()
	if err := errors.Join(err, os.Setenv("PATH", path), containerEnvironment().apply(entries)); err != nil {
		return err
	}
	return become(args)
}

func printcontenv(args []string) error {
	if len(args) != 1 || strings.Contains(args[0], "/") {
		return errUsage
	}
	value, set := os.LookupEnv(args[0])
	if _, err := os.Stat(paths.S6Environment); err == nil && !parse.EnvOn("S6_KEEP_ENV") {
		value, set, _ = containerEnvironment().value(args[0]) // What cannot be read is not set.
	}
	if !set {
		return exitcode.Silently(exitcode.Failed)
	}
	_, err := fmt.Println(value)
	return err
}
