package folders

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/s6/calls"
	"hermes-supervisor/internal/sys/privilege"
)

// maxScripts bounds how many scripts are read for one that calls or sources others.
const maxScripts = 32

// command is a command of the script at path.
type command struct {
	calls.Command
	path string
}

// usage is what a script does, with the scripts that it names.
type usage struct {
	commands []command
	// functions holds those that are defined, and reached the scripts and functions that are surely called.
	functions, reached map[string]bool
	// probed are the programs and files that it looks for.
	probed []string
	// morePath holds what it adds to PATH, each after a colon.
	morePath string
}

// checkCalls names what a script uses of s6-overlay and will not find. It also reads the scripts that this
// one names by an absolute path.
func (r *reading) checkCalls(path string, commands []calls.Command) {
	u := &usage{functions: make(map[string]bool), reached: map[string]bool{path: true}}
	u.add(path, commands)
	read := []string{path}
	for i := 0; i < len(u.commands); i++ { //nolint:intrange // The list grows as scripts are read.
		words := u.commands[i].Words
		for j, word := range words {
			r.readsParent = r.readsParent || strings.Contains(word, ParentTool)
			if next := r.inPackage(word); filepath.IsAbs(next) && len(read) < maxScripts && !slices.Contains(read, next) {
				if text, is := r.calledScript(next, j > 0 && slices.Contains([]string{".", "source", "sh", "bash"}, words[j-1])); is {
					read = append(read, next)
					u.add(next, scriptCommands(text))
				}
			}
		}
	}
	r.findReached(u)
	for _, c := range u.commands {
		for _, argv := range c.Calls() {
			r.checkCall(u, c, argv)
		}
		r.checkPlaces(u, c)
	}
}

func scriptCommands(text string) []calls.Command {
	if program, argument, _, isScript := shebang(text); isScript && strings.Contains(program+" "+argument, "execlineb") {
		return calls.Execline(text)
	}
	return calls.Shell(text)
}

func (u *usage) add(path string, commands []calls.Command) {
	for _, c := range commands {
		u.commands, u.probed = append(u.commands, command{c, path}), append(u.probed, c.Probes()...)
		u.functions[c.Function] = true
		for _, word := range c.Words {
			if dirs, is := strings.CutPrefix(word, "PATH="); is {
				u.morePath += ":" + dirs
			}
		}
	}
}

// findReached follows the calls from the first script on, but for those that may fail.
func (r *reading) findReached(u *usage) {
	for known := 0; known < len(u.reached); {
		known = len(u.reached)
		for _, c := range u.commands {
			if u.runs(c) && !c.Tolerated {
				for _, argv := range c.Calls() {
					u.reached[r.inPackage(argv[0])] = true
				}
			}
		}
	}
}

func (u *usage) runs(c command) bool {
	return u.reached[c.path] && (c.Function == "" || u.reached[c.Function])
}

func (u *usage) probes(program string) bool {
	return slices.ContainsFunc(u.probed, func(probed string) bool { return filepath.Base(probed) == program })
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
