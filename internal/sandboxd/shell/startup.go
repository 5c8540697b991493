package shell

import (
	"os"
	"strings"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/shellquote"
)

// A line that starts with NoteUserShell leaves $SHELL, exported or not, in its report as UserShell.
const (
	UserShell     = "__hermes_shell"
	NoteUserShell = "export " + UserShell + `="${SHELL-}"; `
)

// StartupLine returns the line with which a login shell reads its further start-up files. A file
// that is missing or fails does not stop the others.
func StartupLine(startup wire.Startup) string {
	files, guard := startup.Files, ""
	if len(files) == 0 && !startup.SkipBashrc {
		files, guard = []wire.Exact{"~/.profile", "~/.bash_profile", "~/.bashrc"}, `[ -n "${BASH_VERSION-}" ] && `
	}
	var line strings.Builder
	for _, file := range files {
		word := pathWord(string(file))
		line.WriteString(guard + "[ -f " + word + " ] && command . " + word + " >/dev/null 2>&1 || :; set +eu; ")
	}
	return line.String() + ":"
}

// pathWord quotes a path so that a shell expands a leading ~ and the variables that are set, and nothing else.
func pathWord(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = "${HOME}" + path[1:]
	}
	// Within the word's single quotes, each variable gets double ones of its own.
	return os.Expand(shellquote.Word(path), func(name string) string {
		if !isName(name) {
			return "$" + name
		}
		return `'"${` + name + `-\$` + name + `}"'`
	})
}
