// Package hostpath follows the links in paths on this machine, except those that a sandbox may have made.
package hostpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/paths"
)

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(dir, path string) bool { return paths.Within(dir, path) }

// Resolve follows every link in a path that need not exist.
func Resolve(path string) (resolved string, exists bool, err error) {
	return resolve(path, func(string) bool { return false }, nil)
}

// Guarded returns a Resolve that refuses a link in sandboxDir, or in any profile's default sandbox
// folder. The volume's path must have no links.
func Guarded(volume, sandboxDir string) func(path string) (resolved string, exists bool, err error) {
	sandboxDir, _, _ = Resolve(sandboxDir) // If this fails, so does resolving a path in it.
	untrusted := func(dir string) bool {
		rel := strings.Split(strings.TrimPrefix(dir, volume+"/"), "/")
		return sandboxDir != "" && Within(sandboxDir, dir) ||
			rel[0] == "sandboxes" || len(rel) > 2 && rel[0] == "profiles" && rel[2] == "sandboxes"
	}
	return func(path string) (string, bool, error) { return resolve(path, untrusted, errGuarded) }
}

func errGuarded(link string) error {
	return fmt.Errorf("%s is a link in a folder that sandboxes write to, so it is not followed; remove it", link)
}

// resolve follows the links in a path that need not exist. It refuses a link in an untrusted
// folder: a sandbox may have put it there, and the engine would follow it on the host, as root.
func resolve(path string, untrusted func(dir string) bool, refusal func(link string) error) (resolved string, exists bool, err error) {
	const maxLinks = 40
	if !filepath.IsAbs(path) { // filepath.Abs would drop a "link/..", which the kernel follows.
		here, err := os.Getwd()
		if err != nil {
			return "", false, err
		}
		path = here + "/" + path
	}
	resolved, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		switch {
		case errors.Is(err, unix.EINVAL): // It is there, and is no link.
			resolved = next
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && !untrusted(resolved):
			return filepath.Join(next, filepath.Join(rest...)), !errors.Is(err, fs.ErrNotExist), nil
		case err != nil:
			return "", false, err
		case untrusted(resolved):
			return "", false, refusal(next)
		case links == maxLinks:
			return "", false, &fs.PathError{Op: "resolve", Path: path, Err: unix.ELOOP}
		default:
			links++
			if filepath.IsAbs(target) {
				resolved = "/"
			}
			rest = append(strings.Split(target, "/"), rest...)
		}
	}
	return resolved, true, nil
}
