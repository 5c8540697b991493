package folders

import (
	"io/fs"
	"path/filepath"
	"slices"

	"hermes-supervisor/internal/execline"
	"hermes-supervisor/internal/identity"
	"hermes-supervisor/internal/privilege"
)

// maxParts is how many files of a folder are looked at. One with more is not trusted.
const maxParts = 10_000

// runner returns who runs a folder or script of the image: root, unless the service user could
// have put the words in its mouth.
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
	words = execline.Unwrap(words)
	if len(words) > 1 && slices.Contains([]string{"sh", "bash", "python3", "python", "node", "execlineb"}, filepath.Base(words[0])) {
		words = words[1:]
	}
	if as.UID != 0 || len(words) == 0 || !filepath.IsAbs(words[0]) {
		return as
	}
	return r.runner(words[0])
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
