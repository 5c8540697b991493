// Package tools holds the commands of s6, execline and s6-overlay that scripts and operators
// call. Each takes the original's arguments and gives its output and exit codes. They run as
// their caller; those that concern a service ask the control socket.
package tools

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
)

// The exit codes that all of s6's programs share.
const (
	codeTimedOut = 99
	codeUsage    = 100
	codeVanished = 102
	codeSystem   = 111
)

// tool is one command.
type tool struct {
	name, usage string
	run         func(args []string) error
}

func all() []tool {
	return []tool{
		{"cd", "FOLDER PROGRAM...", changeFolder},
		{"execlineb", "[-P] SCRIPT | -c TEXT", execlineb},
		{"halt", "", halt},
		{"logutil-service", "[-f FIFO] FOLDER", logutilService},
		{"poweroff", "", halt},
		{"reboot", "", halt},
		{"printcontenv", "NAME", printcontenv},
		{"s6-envdir", "[-I | -i] [-fnL] [-c CHARACTER] FOLDER PROGRAM...", s6envdir},
		{"s6-log", "[-bpqv] [-d FD] [-l LENGTH] DIRECTIVE...", s6log},
		{"s6-notifyoncheck", "[-d] [-3 FD] [-s MS] [-T MS] [-t MS] [-w MS] [-n TRIES] [-c COMMAND] PROGRAM...", notifyOnCheck},
		{"s6-rc", "[-u | -d] [-a] [-p] [-t MS] change | list | listall [SERVICE...]", rc},
		{"s6-setuidgid", "USER | UID:GID PROGRAM...", setuidgid},
		{parentName, "NAME PROGRAM...", beParent},
		{"s6-svdt", "[-S | -s] [-n COUNT] FOLDER", svdt},
		{"s6-svdt-clear", "FOLDER", svdtClear},
		{"s6-svc", "[-wu | -wU | -wd | -wD | -wr | -wR] [-T MS] [-abqhkti12pcyroduDUOQ] [-s SIGNAL] FOLDER", svc},
		{"s6-svok", "FOLDER", svok},
		{"s6-svscanctl", "[-zahnNitqb] " + paths.S6Scan, svscanctl},
		{"s6-svstat", "[-uwNrpgest | -o FIELD,...] [-n] FOLDER", svstat},
		{"s6-svwait", "[-u | -U | -d | -D | -r | -R] [-a | -o] [-t MS] FOLDER...", svwait},
		{"with-contenv", "PROGRAM...", withContenv},
		{pollerName, "", poll},
	}
}

// errUsage asks for a tool's usage line.
var errUsage = errors.New("wrong usage")

// Main runs the tool that argv names, and returns its exit code.
func Main(argv []string) int {
	name, args := filepath.Base(argv[0]), argv[1:]
	if name == paths.S6Tools && len(args) > 0 {
		name, args = args[0], args[1:]
	}
	tools := all()
	i := slices.IndexFunc(tools, func(t tool) bool { return t.name == name })
	if i < 0 {
		fmt.Fprintf(os.Stderr, "usage: %s COMMAND [ARGUMENT...], or call it through a link named as one of these:\n", paths.S6Tools)
		for _, t := range tools[:len(tools)-1] {
			fmt.Fprintf(os.Stderr, "  %s %s\n", t.name, t.usage)
		}
		return codeUsage
	}
	switch err := tools[i].run(args); {
	case errors.Is(err, errUsage):
		fmt.Fprintf(os.Stderr, "%s: usage: %s %s\n", name, name, tools[i].usage)
		return codeUsage
	case err != nil && err.Error() != "":
		fmt.Fprintf(os.Stderr, "%s: fatal: %v\n", name, err)
		fallthrough
	default:
		if _, chosen := errors.AsType[*exitcode.Error](err); err != nil && !chosen {
			return codeSystem
		}
		return exitcode.Code(err)
	}
}

func warn(tool, format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: warning: %s\n", tool, fmt.Sprintf(format, args...))
}
