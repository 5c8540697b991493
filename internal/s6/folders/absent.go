package folders

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"hermes-supervisor/internal/s6/calls"
	"hermes-supervisor/internal/s6/execline"
)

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
var uses = sync.OnceValue(func() (u struct{ place, option *regexp.Regexp }) {
	u.place = regexp.MustCompile(`/run/(uncaught-logs|s6/(db|cmdpid|etc|services|basedir/(scripts|env|bin/(shutdown|telinit|init)))|s6-rc/(compiled|state)|` +
		`s6-linux-init-container-results/haltcode)\b|/\.s6-svscan\b|\bsupervise/(control|status|death_tally|lock)\b|/package/admin/s6(-rc)?/command/s6-(sv\w+|rc)\b`)
	u.option = regexp.MustCompile(`^(s6-svc( +-\w+)* +-[a-zA-RT-Z12]*[xPCK]\b|s6-rc( +-\w+)* +(diff|-n\d*)\b|s6-log( +\S+)* +=\S+)`)
	return u
})

// checkCall names a program or an option that is absent.
func (r *reading) checkCall(u *usage, c command, argv []string) {
	program := filepath.Base(argv[0])
	switch {
	case u.functions[argv[0]]:
	case isOneOf(program, internals):
		r.addOnce(Notice, c.path, "it calls %s, which cannot reach these services; use s6-svc, s6-svwait, s6-svscanctl or s6-rc", program)
	case isUtility(program) && execline.Original(program, r.Path+u.morePath) == "" && (!filepath.IsAbs(argv[0]) || !exists(argv[0])):
		severity := Broken
		if c.Tolerated || u.probes(program) || (c.Conditional && slices.ContainsFunc(u.probed, isOfS6)) || !u.runs(c) {
			severity = Notice
		}
		r.addOnce(severity, c.path, "it calls %s, which is not provided; %s, or install the package that has it", program, execline.KeepOverlay)
	case strings.HasPrefix(program, "s6-"):
		call := uses().option.FindString(program + " " + strings.Join(argv[1:], " "))
		if call != "" && (program != "s6-log" || execline.Original(program, r.Path) == "") {
			r.addOnce(Notice, c.path, "`%s` is not supported, and exits 100; do without that option", call)
		}
	}
}

// checkPlaces names the files of s6 that a command uses. A script that tests for one does without it.
func (r *reading) checkPlaces(u *usage, c command) {
	words := c.Words
	if onlyPrints(c.Command) {
		words = nil
	}
	for _, word := range slices.Concat(words, c.Files) {
		if !strings.Contains(word, "/") {
			continue
		}
		place := uses().place.FindString(word)
		if place != "" && !slices.ContainsFunc(u.probed, func(probed string) bool { return strings.Contains(probed, place) }) {
			r.addOnce(Notice, c.path, "it uses %s, which is not supported; use the commands in /command, or `hermesctl`", place)
		}
	}
}

func onlyPrints(c calls.Command) bool {
	return len(c.Words) > 0 && (c.Words[0] == "echo" || c.Words[0] == "printf")
}

func isUtility(program string) bool {
	return isOneOf(program, utilities) || isOneOf(program, execlineWords)
}

// isOfS6 reports whether a program or a file is one by which a script can tell that s6's utilities are there.
func isOfS6(word string) bool {
	return isUtility(filepath.Base(word)) || strings.HasPrefix(word, "/package/admin/")
}

func isOneOf(word, list string) bool {
	return strings.Contains(list, word) && slices.Contains(strings.Fields(list), word)
}

// addOnce is for a script that several services share, or that calls a program twice.
func (r *reading) addOnce(severity Severity, place, format string, args ...any) {
	r.Problems.add(severity, place, format, args...)
	r.Problems = r.Problems.Distinct()
}
