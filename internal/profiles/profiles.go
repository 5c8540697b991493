// Package profiles reads and writes the data volume: profile names and folders, gateway_state.json and the
// boot plan. It starts no process.
//
// A profile is one agent's folder. Its gateway is the agent's long-running process, and its intent is whether
// the operator last asked for that gateway to be running or stopped.
package profiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/text/suggest"
)

// Default is the profile whose home is the volume itself.
const Default = "default"

// Volume is the path of the data volume's top folder.
type Volume string

// Profile is one agent's folder.
type Profile struct {
	Name string
	Home string
}

// ConfigFile is the path of the profile's config.yaml.
func (p Profile) ConfigFile() string { return filepath.Join(p.Home, "config.yaml") }

// EnvFile is the path of the profile's .env.
func (p Profile) EnvFile() string { return filepath.Join(p.Home, ".env") }

// CleanName trims and lower-cases a name as someone typed it, and checks it.
func CleanName(typed string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(typed))
	if !validName(name) {
		return "", fmt.Errorf("%q is not a profile name: use 1 to 64 letters, digits, '-' and '_', starting with a letter or digit", typed)
	}
	return name, nil
}

func validName(name string) bool {
	if name == "" || len(name) > 64 || name[0] == '-' || name[0] == '_' {
		return false
	}
	return !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}

// Dir is the folder that holds the named profiles.
func (v Volume) Dir() string { return filepath.Join(string(v), "profiles") }

// At returns where the profile with this clean name is or would be.
func (v Volume) At(name string) Profile {
	if name == Default {
		return Profile{Name: name, Home: string(v)}
	}
	return Profile{Name: name, Home: filepath.Join(v.Dir(), name)}
}

// Get returns an existing profile, or an *UnknownError.
func (v Volume) Get(typed string) (Profile, error) {
	name, err := CleanName(typed)
	if err != nil {
		return Profile{}, err
	}
	p := v.At(name)
	if name == Default || isDir(p.Home) {
		return p, nil
	}
	names, _, err := v.List()
	if err != nil {
		return Profile{}, err
	}
	return Profile{}, &UnknownError{Name: name, Near: suggest.Near(name, names)}
}

// List returns the profiles' names, Default first and the others in order, and the entries of
// the profiles folder that are not profiles.
func (v Volume) List() (names, skipped []string, err error) {
	names = []string{Default}
	entries, err := os.ReadDir(v.Dir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return names, nil, fmt.Errorf("cannot list the profiles: %w", err)
	}
	for _, e := range entries {
		name := e.Name()
		if validName(name) && name != Default && (e.IsDir() || isDir(filepath.Join(v.Dir(), name))) {
			names = append(names, name)
		} else {
			skipped = append(skipped, name)
		}
	}
	return names, skipped, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// UnknownError says that no profile has this name.
type UnknownError struct {
	Name string
	Near []string
}

func (e *UnknownError) Error() string {
	near := ""
	if len(e.Near) > 0 {
		near = " (did you mean " + strings.Join(e.Near, " or ") + "?)"
	}
	return fmt.Sprintf("there is no profile %q%s; create it with: hermes profile create %s", e.Name, near, e.Name)
}
