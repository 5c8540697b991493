package folders

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"hermes-supervisor/internal/s6/execline"
	"hermes-supervisor/internal/sys/privilege"
)

// maxScripts bounds how many scripts are read for one that calls or sources others.
const maxScripts = 32

const (
	// utilities come with s6-overlay, and work here if the image still has them.
	utilities = `logutil-newfifo with-retries s6-applyuidgid s6-basename s6-cat s6-chmod s6-chown s6-chroot s6-clock s6-connlimit
		s6-cut s6-dirname s6-dnsip s6-dnsip4 s6-dumpenv s6-echo s6-env s6-envuidgid s6-expr s6-false s6-fghack s6-format-filter
		s6-ftrig-listen s6-ftrig-listen1 s6-ftrig-notify s6-ftrig-wait s6-grep s6-head s6-hiercopy s6-hostname s6-ioconnect
		s6-ipcclient s6-ipcserver s6-ipcserver-socketbinder s6-linkname s6-ln s6-ls s6-maximumtime s6-mkdir s6-mkfifo s6-mkfifodir
		s6-mount s6-nice s6-nuke s6-pause s6-printenv s6-ps s6-quote s6-rename s6-rmrf s6-seq s6-setlock s6-setsid s6-sleep
		s6-socklog s6-softlimit s6-sort s6-sudo s6-sudod s6-svscan s6-sync s6-tai64n s6-tai64nlocal s6-tail s6-tcpclient
		s6-tcpserver s6-test s6-tlsclient s6-tlsserver s6-touch s6-true s6-umount s6-uniquename s6-unquote s6-update-symlinks`
	// execlineWords are those of execline's programs whose names mean nothing else in a shell script.
	execlineWords = "elgetopt elgetpositionals elglob eltest emptyenv fdblock fdclose fdmove fdreserve fdswap forbacktickx forstdin " +
		"ifthenelse importas loopwhilex multisubstitute redirfd withstdinas"
	// internals work only with s6's own supervisor or database, so having them is no help.
	internals = `s6-instance-control s6-instance-create s6-instance-delete s6-instance-list s6-instance-status s6-linux-init-hpr
		s6-linux-init-shutdown s6-linux-init-telinit s6-permafailon s6-rc-bundle s6-rc-compile s6-rc-db s6-rc-init s6-rc-update
		s6-svlink s6-svlisten s6-svlisten1 s6-svperms s6-svunlink`
)

// uses holds the patterns that find what a script uses. They are compiled when the first script is read.
var uses = sync.OnceValue(func() (u struct{ place, option, script *regexp.Regexp }) {
	u.place = regexp.MustCompile(`/run/(uncaught-logs|s6/(db|cmdpid|etc|services|basedir/(scripts|env|bin/(shutdown|telinit|init)))|s6-rc/(compiled|state)|` +
		`s6-linux-init-container-results/haltcode)\b|/\.s6-svscan\b|\bsupervise/(control|status|death_tally|lock)\b|/package/admin/s6(-rc)?/command/s6-(sv\w+|rc)\b`)
	u.option = regexp.MustCompile(`\bs6-svc( +-\w+)* +-[a-zA-RT-Z12]*[xPCK]\b|\bs6-rc( +-\w+)* +(diff|-n\d*)\b|\bs6-log( +\S+)* +=\S+`)
	u.script = regexp.MustCompile(`(?:^|[\s;&|({])(source\s+|\.\s+)?["']?(/[\w./@+-]+)`)
	return u
})

// checkCalls names what a script uses of s6-overlay and will not find. It also reads the scripts that this
// one calls or sources by an absolute path.
func (r *reading) checkCalls(path, text string) {
	paths, texts := []string{path}, []string{text}
	for i := 0; i < len(paths); i++ {
		code := withoutComments(texts[i])
		r.checkCode(paths[i], code)
		for _, match := range uses().script.FindAllStringSubmatch(code, -1) {
			if next := r.inPackage(match[2]); len(paths) < maxScripts && !slices.Contains(paths, next) {
				if text, is := r.calledScript(next, match[1] != ""); is {
					paths, texts = append(paths, next), append(texts, text)
				}
			}
		}
	}
}

// calledScript returns the text of a script of the image. It opens nothing that the service user could have chosen.
func (r *reading) calledScript(path string, sourced bool) (text string, is bool) {
	if slices.ContainsFunc([]string{"/proc/", "/sys/", "/dev/", "/run/", "/command/", "/package/admin/s6/"}, func(dir string) bool { return strings.HasPrefix(path, dir) }) {
		return "", false
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || (r.User.UID != r.Admin.UID && privilege.Writable(path, r.User)) {
		return "", false
	}
	text, err := readHead(path)
	program, argument, _, isScript := shebang(text)
	line := program + " " + argument
	return text, err == nil && (sourced || (isScript && (strings.Contains(line, "sh") || strings.Contains(line, "execline"))))
}

func withoutComments(text string) string {
	var code strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "#") {
			line, _, _ = strings.Cut(line, " #")
			code.WriteString(line + "\n")
		}
	}
	return code.String()
}

func (r *reading) checkCode(path, code string) {
	words := strings.FieldsFunc(code, func(c rune) bool {
		return c != '-' && c != '.' && c != '_' && !unicode.IsLetter(c) && !unicode.IsDigit(c)
	})
	slices.Sort(words)
	has := func(word string) bool {
		_, found := slices.BinarySearch(words, word)
		return found
	}
	for word := range strings.FieldsSeq(utilities + " " + execlineWords) {
		if has(word) && execline.Original(word, r.Path) == "" {
			r.addOnce(callSeverity(code, word), path, "it calls %s, which is not provided; %s, or install the package that has it", word, execline.KeepOverlay)
		}
	}
	for word := range strings.FieldsSeq(internals) {
		if has(word) {
			r.addOnce(Notice, path, "it calls %s, which cannot reach these services; use s6-svc, s6-svwait, s6-svscanctl or s6-rc", word)
		}
	}
	for _, place := range uses().place.FindAllString(code, -1) {
		r.addOnce(Notice, path, "it uses %s, which is not supported; use the commands in /command, or `hermesctl`", place)
	}
	for _, call := range uses().option.FindAllString(code, -1) {
		if !strings.HasPrefix(call, "s6-log") || execline.Original("s6-log", r.Path) == "" {
			r.addOnce(Notice, path, "`%s` is not supported, and exits 100; do without that option", call)
		}
	}
	r.readsParent = r.readsParent || has(ParentTool)
}

// callSeverity is Notice for a program that a script first looks for, or only speaks of.
func callSeverity(code, program string) Severity {
	severity := Notice
	for line := range strings.Lines(code) {
		before, _, found := strings.Cut(line, program)
		before = strings.TrimSuffix(before, "/command/")
		has := func(word string) bool { return strings.HasSuffix(strings.TrimSpace(before), word) }
		switch {
		case !found:
		case slices.ContainsFunc([]string{"command -v", "which", "type", "hash", "-x", "-e", "-f"}, has):
			return Notice
		case !strings.HasPrefix(before, "echo ") && !strings.HasPrefix(before, "printf ") && strings.Count(before, `"`)%2 == 0:
			severity = Broken
		}
	}
	return severity
}

// addOnce is for a script that several services share.
func (r *reading) addOnce(severity Severity, place, format string, args ...any) {
	r.Problems.add(severity, place, format, args...)
	if last := len(r.Problems) - 1; slices.Contains(r.Problems[:last], r.Problems[last]) {
		r.Problems = r.Problems[:last]
	}
}
