package tools

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"hermes-supervisor/internal/s6/envdir"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/parse"
)

func s6envdir(args []string) error {
	options, rest, err := parseOptions(args, "IifnLc:")
	if err != nil || len(rest) < 2 {
		return errUsage
	}
	folder, optional := envdir.Folder{Dir: rest[0], Limit: 4096, NUL: "\n"}, false
	for _, o := range options {
		switch o.letter {
		case 'I', 'i':
			optional = o.letter == 'I'
		case 'f':
			folder.Whole = true
		case 'n':
			folder.Exact = true
		case 'L':
			folder.Limit = safefile.Limit
		case 'c':
			folder.NUL = cmp.Or(o.value, "\n")[:1]
		}
	}
	env, err := folder.Apply(os.Environ())
	if optional && errors.Is(err, fs.ErrNotExist) {
		return become(rest[1:])
	} else if err != nil {
		return err
	}
	return becomeWith(env, rest[1:])
}

// becomeWith is become with env as the whole environment.
func becomeWith(env, argv []string) error {
	os.Clearenv()
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value) // Only an entry with no name is refused, and no program can use that.
	}
	return become(argv)
}

// withContenv changes nothing where the environment was never taken away: with S6_KEEP_ENV, and
// where the supervisor has written no folder.
func withContenv(args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	if parse.EnvOn("S6_KEEP_ENV") {
		return become(args)
	}
	env, err := envdir.Container().Apply([]string{"PATH=" + os.Getenv("PATH")})
	if errors.Is(err, fs.ErrNotExist) {
		return become(args)
	} else if err != nil {
		return err
	}
	return becomeWith(env, args)
}

func printcontenv(args []string) error {
	if len(args) != 1 || strings.Contains(args[0], "/") {
		return errUsage
	}
	value, set := os.LookupEnv(args[0])
	if _, err := os.Stat(paths.S6Environment); err == nil && !parse.EnvOn("S6_KEEP_ENV") {
		value, set, _ = envdir.Container().Value(args[0]) // A variable that cannot be read counts as unset.
	}
	if !set {
		return exitcode.Silently(exitcode.Failed)
	}
	_, err := fmt.Println(value)
	return err
}
