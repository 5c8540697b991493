package tools

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"hermes-supervisor/internal/s6/execline"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/safefile"
)

// The tools in this file change one thing about the process, and then become the next program.

// become replaces this process. It returns only with an error.
func become(argv []string) error {
	candidates := argv[:1]
	if !strings.Contains(argv[0], "/") {
		candidates = nil
		for _, dir := range filepath.SplitList(cmp.Or(os.Getenv("PATH"), "/usr/bin:/bin")) {
			candidates = append(candidates, filepath.Join(dir, argv[0]))
		}
	}
	env, refusal := os.Environ(), error(nil)
	for _, program := range candidates {
		err := syscall.Exec(program, argv, env)
		if _, missing := os.Stat(program); missing != nil || refusal != nil {
			continue
		}
		if refusal = exitcode.Errorf(exitcode.NotExecutable, "unable to exec %s: %w", program, err); errors.Is(err, syscall.ENOENT) {
			refusal = exitcode.Errorf(exitcode.NotFound, "unable to exec %s: the interpreter in its #! line does not exist, or that line ends in CRLF", program)
		}
	}
	switch {
	case refusal != nil:
		return refusal
	case execline.IsProgram(filepath.Base(argv[0])):
		return exitcode.Errorf(exitcode.NotFound, "unable to exec %s: it is one of execline's programs; %s", argv[0], execline.Install)
	}
	return exitcode.Errorf(exitcode.NotFound, "unable to exec %q: no such program", argv[0])
}

func changeFolder(args []string) error {
	if len(args) < 2 {
		return errUsage
	}
	if err := os.Chdir(args[0]); err != nil {
		return fmt.Errorf("unable to %w", err)
	}
	return become(args[1:])
}

func setuidgid(args []string) error {
	if len(args) < 2 {
		return errUsage
	}
	if args[0] != "" {
		user, err := identity.Lookup(args[0])
		if err != nil {
			return exitcode.With(exitcode.Failed, err)
		}
		// If the program is to be an agent, this process is replaced by the one that confines it.
		if err := confine.HandOffAs(user, args[1:]); err != nil {
			return err
		}
		if err := changeUser(user); err != nil {
			return err
		}
	}
	return become(args[1:])
}

// changeUser changes the ids and groups of every thread. It leaves the environment as it is.
func changeUser(user identity.Identity) error {
	if uid := os.Geteuid(); uid != 0 && uid == user.UID {
		return nil // The container was started as that user.
	}
	err := syscall.Setgroups(user.Groups)
	if err == nil {
		err = syscall.Setgid(user.GID)
	}
	if err == nil {
		err = syscall.Setuid(user.UID)
	}
	if err != nil {
		return fmt.Errorf("unable to become %s from uid %d: %w; that takes root, with the SETUID and SETGID capabilities", user.Name, os.Geteuid(), err)
	}
	return nil
}

// execlineb hands a script to execline's own execlineb. Without one, it runs plain words itself.
func execlineb(args []string) error {
	if original := execline.Original("execlineb", os.Getenv("PATH")); original != "" {
		return become(append([]string{original}, args...))
	}
	options, rest, err := parseOptions(args, "qwWpPS:s:c:")
	if err != nil {
		return err
	}
	var name, script string
	if i := slices.IndexFunc(options, func(o option) bool { return o.letter == 'c' }); i >= 0 {
		name, script = "-c", options[i].value
	} else if len(rest) == 0 {
		return errUsage
	} else {
		text, err := safefile.ReadText(rest[0])
		if err != nil {
			return err
		}
		name, script = rest[0], string(text)
	}
	substitutes := slices.ContainsFunc(options, func(o option) bool { return o.letter == 'S' || o.letter == 's' })
	switch line, err := execline.Parse(script); {
	case err != nil:
		return exitcode.Errorf(codeUsage, "%s: %w", name, err)
	case !line.Plain() || (substitutes && strings.Contains(strings.Join(line.Words, ""), "$")):
		return exitcode.Errorf(exitcode.NotFound, "%s is more than plain words; %s", name, execline.Install)
	case len(line.Words) > 0:
		return become(line.Words)
	}
	return nil
}
