package folders

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/s6/execline"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/privilege"
)

// maxParts is how many files of a folder are looked at. One with more is not trusted.
const maxParts = 10_000

// runner returns who runs a folder or script of the image: root, unless the service user could
// have changed what it runs.
func (r *reading) runner(path string) identity.Identity {
	if r.Admin.UID != 0 || r.User.UID == 0 {
		return r.Admin
	}
	open := findPart(path, func(part string) bool { return privilege.Writable(part, r.User) })
	if open == "" {
		return r.Admin
	}
	r.Problems.add(Notice, path, "it runs as %s, who can write %s; to run it as root, make that root's and writable by nobody else", r.User.Name, open)
	return r.User
}

// commandRunner is runner for the script that a command line names.
func (r *reading) commandRunner(as identity.Identity, words []string) identity.Identity {
	if script := namedScript(words); as.UID == 0 && script != "" {
		return r.runner(script)
	}
	return as
}

// namedScript returns the absolute path of the program in a command line or, if that is an
// interpreter, of its script. It is "" where there is no telling, or the line gives up root first.
func namedScript(line []string) string {
	words := execline.Unwrap(line)
	if dropsRoot(line[:len(line)-len(words)]) {
		return ""
	}
	interpreters := []string{"sh", "ash", "bash", "dash", "python3", "python", "node", "perl", "execlineb"}
	if len(words) > 1 && slices.Contains(interpreters, filepath.Base(words[0])) {
		for words = words[1:]; len(words) > 1 && strings.HasPrefix(words[0], "-"); {
			words = words[1:]
		}
	}
	if len(words) == 0 || !filepath.IsAbs(words[0]) {
		return ""
	}
	return words[0]
}

// dropsRoot reports whether the words before a program change to another user.
func dropsRoot(words []string) bool {
	i := slices.IndexFunc(words, func(word string) bool { return filepath.Base(word) == "s6-setuidgid" })
	if i < 0 || i+1 == len(words) || words[i+1] == "" {
		return false
	}
	user, err := identity.Lookup(words[i+1])
	return err != nil || user.UID != 0 // An init script may still add the user.
}

// guard keeps root from running a file that was closed when its folder was read, and has been
// opened since. An init script's `chown -R` does that.
type guard struct {
	paths []string
	// user must not be able to write the paths. If it is root, nobody else may.
	user identity.Identity
}

func (g guard) Check() error {
	writer := g.user
	for _, path := range g.paths {
		open := findPart(path, func(part string) (found bool) {
			if g.user.UID != 0 {
				return privilege.Writable(part, g.user)
			}
			writer, found = privilege.OtherWriter(part)
			return found
		})
		if open != "" {
			return fmt.Errorf("it was to run as root, but uid %d can now write %s; make that root's and writable by nobody else", writer.UID, open)
		}
	}
	return nil
}

// guardScripts has the scripts of one of the image's services judged again at each start.
func (r *reading) guardScripts(spec *services.Spec, paths ...string) {
	if spec.Process.User.UID == 0 && r.User.UID != 0 {
		spec.Process.Guard = guard{slices.DeleteFunc(paths, func(path string) bool { return path == "" }), r.User}
	}
}

// scriptsOf returns what a longrun runs from its working folder. The rest of that folder is the
// service's to share with whom it likes.
func scriptsOf(s Service) (paths []string) {
	for _, name := range []string{"run", "finish", "env", "data/check"} {
		if name == "run" || exists(filepath.Join(s.Source, name)) {
			paths = append(paths, filepath.Join(s.Process.Dir, name))
		}
	}
	return paths
}

// CheckPath names each folder of PATH in which the service user could leave a program for root's scripts to find.
func (r *Reader) CheckPath() (problems Problems) {
	if r.Admin.UID != 0 {
		return nil
	}
	for _, dir := range filepath.SplitList(r.Path) {
		if filepath.IsAbs(dir) && privilege.Writable(dir, r.User) {
			problems.add(Notice, "PATH", "%s can write %s, where root's scripts look for programs; take it off PATH, or make it root's", r.User.Name, dir)
		}
	}
	return problems
}

// scannedRunner returns who runs a folder that was put in the scan folder: root only if root
// alone can write it. Where root is the service user, the other writer stands in.
func (r *reading) scannedRunner(path string) identity.Identity {
	if r.Admin.UID != 0 {
		return r.Admin
	}
	writer := identity.Identity{UID: privilege.Nobody, GID: privilege.Nobody}
	open := findPart(path, func(part string) bool {
		other, found := privilege.OtherWriter(part)
		if found {
			writer = other
		}
		return found
	})
	switch {
	case open == "":
		return r.Admin
	case r.User.UID != 0:
		return r.User
	}
	as := account(writer.UID)
	r.Problems.add(Notice, path, "it runs as %s, because root is not alone in being able to write %s", as.Name, open)
	return as
}

// findPart returns the first of path and the files beneath it for which open is true, or "".
func findPart(path string, open func(part string) bool) (found string) {
	count := 0
	var visit func(part string, depth int)
	visit = func(part string, depth int) {
		if count++; count > maxParts || open(part) {
			found = part
			return
		}
		// The dot follows a link to a folder. No part that s6 reads lies behind more than a few.
		_ = filepath.WalkDir(part+"/.", func(inner string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || inner == part+"/.":
			case entry.Type() == fs.ModeSymlink && depth < 3:
				visit(inner, depth+1)
			default:
				if count++; count > maxParts || open(inner) {
					found = inner
				}
			}
			if found != "" {
				return fs.SkipAll
			}
			return nil
		})
	}
	_ = privilege.AsRoot(func() error { // Only owners and modes are read here.
		visit(path, 0)
		return nil
	})
	return found
}

// with runs read with root's file rights only if what it reads is to be run by root.
func with(as identity.Identity, read func()) {
	if as.UID != 0 {
		read()
		return
	}
	_ = privilege.AsRoot(func() error {
		read()
		return nil
	})
}
