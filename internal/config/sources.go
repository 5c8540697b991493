package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

// DefaultPath is the main file, unless SUPERVISOR_CONFIG names another or an install has its own.
const DefaultPath = "/etc/hermes/supervisor.yaml"

// Path returns the main file's path, and whether it has to exist: with no file at the default
// path, the supervisor is a plain init with no services.
func Path() (path string, required bool) {
	if path := os.Getenv("SUPERVISOR_CONFIG"); path != "" {
		return absolute(path), true
	}
	if install, ok := paths.FindInstall(); ok {
		return install.Config(), true
	}
	return DefaultPath, false
}

// DropInDir returns the folder of the drop-in files that go with a main file.
func DropInDir(main string) string { return filepath.Join(filepath.Dir(main), "supervisor.d") }

// Sources is the text of a configuration.
type Sources struct {
	// Main is the main file's path. That file comes first in Files, if it exists.
	Main  string
	Files []File
}

// File is one file's path and text.
type File struct {
	Path string
	Text []byte
}

// Access runs read, which reads path, with the rights that suit that path.
type Access func(path string, read func() error) error

// Plainly is the Access that changes no rights.
func Plainly(_ string, read func() error) error { return read() }

// Read reads the main file and then the drop-ins, in name order.
func Read(main string, required bool, access Access) (Sources, error) {
	sources := Sources{Main: main}
	if err := sources.add(main, access); errors.Is(err, fs.ErrNotExist) && required {
		return sources, &Error{Problems: []string{main + ": no such file; put it there, or correct SUPERVISOR_CONFIG"}}
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return sources, unreadable(err)
	}
	dropIns, err := DropIns(main, access)
	if err != nil {
		return sources, unreadable(err)
	}
	for _, path := range dropIns {
		// A link to nothing is how Kubernetes removes a ConfigMap's key, for a moment.
		if err := sources.add(path, access); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return sources, unreadable(err)
		}
	}
	return sources, nil
}

// DropIns returns the paths of the drop-in files that go with a main file, in name order.
func DropIns(main string, access Access) (files []string, err error) {
	dir := DropInDir(main)
	var entries []fs.DirEntry
	err = access(dir, func() (err error) {
		entries, err = os.ReadDir(dir)
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		if ext := strings.ToLower(filepath.Ext(e.Name())); !strings.HasPrefix(e.Name(), ".") && (ext == ".yaml" || ext == ".yml") {
			files = append(files, filepath.Join(dir, e.Name()))
		}
	}
	return files, nil
}

func (s *Sources) add(path string, access Access) error {
	return access(path, func() error {
		text, err := safefile.ReadText(path)
		if err == nil {
			s.Files = append(s.Files, File{Path: path, Text: text})
		}
		return err
	})
}

func unreadable(err error) error {
	problem := fmt.Sprintf("cannot %v", err)
	switch {
	case errors.Is(err, safefile.ErrNotRegular):
		problem += "; Docker makes a folder when the file given to -v does not exist"
	case errors.Is(err, safefile.ErrTooLarge):
		problem += "; split it into files in supervisor.d"
	}
	return &Error{Problems: []string{problem}}
}

// HasMain reports whether the main file exists.
func (s Sources) HasMain() bool { return len(s.Files) > 0 && s.Files[0].Path == s.Main }

// Equal reports whether both hold the same files with the same text.
func (s Sources) Equal(other Sources) bool {
	return slices.EqualFunc(s.Files, other.Files, func(a, b File) bool { return a.Path == b.Path && bytes.Equal(a.Text, b.Text) })
}
