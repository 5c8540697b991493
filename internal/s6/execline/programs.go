package execline

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/sys/paths"
)

// DebianPrograms is where Debian keeps execline's programs, off the usual PATH.
const DebianPrograms = "/usr/lib/execline/bin"

// KeepOverlay says how to keep all the programs that come with s6-overlay.
const KeepOverlay = "keep the lines that install s6-overlay and copy our tree over it"

// Install says how to get execline.
const Install = "install the execline package in the image (apt-get install execline, apk add execline) or, better, " + KeepOverlay

// IsProgram reports whether a name is that of a program that only execline provides.
func IsProgram(name string) bool {
	const programs = "background backtick case define dollarat elgetopt elgetpositionals elglob eltest emptyenv envfile exec " +
		"execline-cd execline-umask exit export fdblock fdclose fdmove fdreserve fdswap forbacktickx foreground forstdin forx " +
		"getcwd getpid heredoc homeof if ifelse ifte ifthenelse importas loopwhilex multidefine multisubstitute pipeline " +
		"piperw redirfd runblock shift trap tryexec umask unexport wait withstdinas"
	return slices.Contains(strings.Fields(programs), name)
}

// Plain reports whether a line runs without any of execline's programs.
func (l Line) Plain() bool {
	last := Unwrap(l.Words)
	return !l.Blocks && (len(last) == 0 || !IsProgram(filepath.Base(last[0])))
}

// Unwrap drops the commands at the head of an argv that only prepare for the next one.
func Unwrap(words []string) []string {
	for len(words) > 0 {
		switch filepath.Base(words[0]) {
		case "with-contenv":
			words = words[1:]
		case "cd", "s6-setuidgid", "s6-envdir":
			for words = words[1:]; len(words) > 0 && strings.HasPrefix(words[0], "-"); {
				words = words[1:]
			}
			words = words[min(1, len(words)):]
		default:
			return words
		}
	}
	return nil
}

// Original finds a program of execline or s6 that is not ours: on a PATH, or left by an installed
// s6-overlay. It returns "" if there is none.
func Original(name, path string) string {
	dirs := append(filepath.SplitList(path), "/usr/bin", "/package/admin/execline/command", "/package/admin/s6/command")
	for _, dir := range dirs {
		program := filepath.Join(dir, name)
		if info, err := os.Stat(program); err != nil || !info.Mode().IsRegular() || !filepath.IsAbs(dir) {
			continue
		}
		if target, err := filepath.EvalSymlinks(program); err == nil && filepath.Base(target) != paths.S6Tools {
			return program
		}
	}
	return ""
}
