package folders

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"hermes-supervisor/internal/s6/execline"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/bom"
)

// scriptHead is how much of a script is looked at.
const scriptHead = 64 << 10

// script checks the executable at path, and returns the argv that runs it when called by name.
func (r *reading) script(path, name string) []string {
	argv := []string{name}
	head, err := readHead(path)
	if err != nil {
		r.Problems.add(Broken, path, "cannot read it: %v; it must be a script or a program", cause(err))
		return argv
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&0o111 == 0 && !r.anyMode {
		r.Problems.add(Broken, path, "it is not executable; run chmod +x %s", path)
	}
	if strings.HasPrefix(head, bom.Mark+"#!") {
		r.Problems.add(Broken, path, "a byte order mark hides its #! line; save it as UTF-8 without one")
	}
	program, argument, body, isScript := shebang(head)
	if !isScript {
		return argv
	}
	if first, _, _ := strings.Cut(head, "\n"); strings.HasSuffix(first, "\r") {
		r.Problems.add(Broken, path, "its #! line ends in CRLF; save it with LF line ends (dos2unix %s)", path)
		return argv
	}
	r.checkCalls(path, scriptCommands(head))
	return append(r.interpreter(path, program, argument, body), argv...)
}

func readHead(path string) (string, error) {
	f, err := safefile.Open(path, os.O_RDONLY, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, scriptHead)) // Running it reports a file that cannot be read.
	return string(head), nil
}

// shebang splits a script as the kernel does: all that follows the program in its #! line is one argument.
func shebang(script string) (program, argument, body string, isScript bool) {
	text, isScript := strings.CutPrefix(script, "#!")
	line, body, _ := strings.Cut(text, "\n")
	program = strings.TrimSpace(line)
	if i := strings.IndexAny(program, " \t"); i >= 0 {
		program, argument = program[:i], strings.TrimSpace(program[i:])
	}
	return program, argument, body, isScript
}

// interpreter checks a #! line. It returns the words that must go before the script: /usr/bin may
// lack a link that s6-overlay's optional archives put there, and may be read-only.
func (r *reading) interpreter(path, program, argument, body string) []string {
	if filepath.Base(program) == "execlineb" || argument == "execlineb" {
		r.commandLine(path, body)
	}
	ours := filepath.Join(paths.S6Commands, filepath.Base(program))
	switch {
	case exists(program):
		return nil
	case !exists(ours):
		r.Problems.add(Broken, path, "its interpreter %q does not exist; install it, or mend the #! line", program)
		return nil
	case argument == "":
		return []string{ours}
	}
	return []string{ours, argument}
}

// commandLine reads the text of an execline script, and returns its argv.
func (r *reading) commandLine(path, text string) []string {
	line, err := execline.Parse(text)
	switch {
	case err != nil:
		r.Problems.add(Broken, path, "%v", err)
	case line.Plain():
		return line.Words
	case execline.Original("execlineb", r.Path) == "":
		r.Problems.add(Broken, path, "it is more than plain words; %s", execline.Install)
	default:
		return line.Words
	}
	// Left to execlineb, it fails with the same words when it is run.
	return []string{filepath.Join(paths.S6Commands, "execlineb"), "-P", path}
}

// account returns the user with this id, who need not be in /etc/passwd.
func account(uid int) identity.Identity {
	user, err := identity.Lookup(strconv.Itoa(uid))
	if err != nil {
		return identity.Identity{Name: strconv.Itoa(uid), Home: "/", UID: uid, GID: privilege.Nobody}
	}
	return user
}
