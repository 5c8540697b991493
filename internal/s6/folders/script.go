package folders

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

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
	f, err := safefile.Open(path, os.O_RDONLY, 0)
	if err != nil {
		r.Problems.add(Broken, path, "cannot read it: %v; it must be a script or a program", cause(err))
		return argv
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Mode()&0o111 == 0 {
		r.Problems.add(Broken, path, "it is not executable; run chmod +x %s", path)
	}
	head, _ := io.ReadAll(io.LimitReader(f, scriptHead)) // Running it reports a file that cannot be read.
	if bytes.HasPrefix(head, []byte(bom.Mark+"#!")) {
		r.Problems.add(Broken, path, "a byte order mark hides its #! line; save it as UTF-8 without one")
	}
	text, isScript := strings.CutPrefix(string(head), "#!")
	if !isScript {
		return argv
	}
	first, body, _ := strings.Cut(text, "\n")
	if strings.HasSuffix(first, "\r") {
		r.Problems.add(Broken, path, "its #! line ends in CRLF; save it with LF line ends (dos2unix %s)", path)
		return argv
	}
	r.checkCalls(path, body)
	return append(r.interpreter(path, strings.TrimSpace(first), body), argv...)
}

// interpreter checks a #! line. It returns the words that must go before the script: /usr/bin may
// lack a link that s6-overlay's optional archives put there, and may be read-only.
func (r *reading) interpreter(path, line, body string) []string {
	program, argument := line, ""
	if i := strings.IndexAny(line, " \t"); i >= 0 {
		program, argument = line[:i], strings.TrimSpace(line[i:])
	}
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

// checkCalls names the commands of s6-overlay that a script calls and the image lacks.
func (r *reading) checkCalls(path, text string) {
	const absent = "logutil-newfifo with-retries s6-applyuidgid s6-basename s6-cat s6-chmod s6-chown s6-dirname s6-dumpenv s6-echo " +
		"s6-env s6-envuidgid s6-false s6-fghack s6-hiercopy s6-ipcclient s6-ipcserver s6-linux-init-shutdown s6-ln s6-ls s6-mkdir " +
		"s6-mkfifo s6-pause s6-permafailon s6-rc-bundle s6-rc-compile s6-rc-db s6-rc-update s6-rmrf s6-setlock s6-setsid s6-sleep " +
		"s6-socklog s6-softlimit s6-sudo s6-supervise s6-svdt s6-svlink s6-svlisten s6-svlisten1 s6-svperms s6-svscan " +
		"s6-svunlink s6-tai64n s6-tai64nlocal s6-tcpclient s6-tcpserver s6-test s6-touch s6-true"
	missing := strings.Fields(absent)
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		for word := range strings.FieldsFuncSeq(line, func(c rune) bool { return c != '-' && c != '.' && !unicode.IsLetter(c) && !unicode.IsDigit(c) }) {
			if i := slices.Index(missing, word); i >= 0 && execline.Original(word, r.Path) == "" {
				r.Problems.add(Notice, path, "it calls %s, which is not provided; install the package that has it, or do without", word)
				missing = slices.Delete(missing, i, i+1)
			}
		}
	}
}

// account returns the user with this id, who need not be in /etc/passwd.
func account(uid int) identity.Identity {
	user, err := identity.Lookup(strconv.Itoa(uid))
	if err != nil {
		return identity.Identity{Name: strconv.Itoa(uid), Home: "/", UID: uid, GID: privilege.Nobody}
	}
	return user
}
