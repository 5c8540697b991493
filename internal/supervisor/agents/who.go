package agents

import (
	"cmp"
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/config/verbs"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

// isOurs reports whether a program is `hermes` or `hermesctl`, in a place where no agent could have put it.
func (s *site) isOurs(program string) bool {
	return filepath.IsAbs(program) && slices.Contains([]string{"shim", "hermesctl"}, filepath.Base(resolve(program))) && !s.agentsCanWrite(program)
}

// isApp reports whether a command is the app's, by way of `hermes` or not.
func (s *site) isApp(program string, ours bool, argv []string) bool {
	if s.App == "" {
		return false
	}
	if ours {
		return filepath.Base(argv[0]) == "hermes" && verbs.ForApp(argv[1:], true)
	}
	app, err := exec.LookPath(s.App)
	return err == nil && resolve(app) == resolve(program)
}

// command is what shows whose agent a process is.
type command struct {
	argv, env    []string
	program, dir string
	app          bool
}

// profileOf returns the profile of an agent that is no gateway.
func (s *site) profileOf(c command) (string, error) {
	if s.DataDir == "" {
		return profiles.Default, nil
	}
	var place, flag string
	if !c.app {
		// What runs from a profile's home is that agent's to change, whatever else the command says.
		place = cmp.Or(s.holder(c.program), s.holder(c.dir))
	}
	if c.app || filepath.Base(c.argv[0]) == "hermes" {
		flag = verbs.Profile(c.argv[1:])
	}
	name := cmp.Or(place, flag, lookup(c.env, "HERMES_PROFILE"), s.holder(lookup(c.env, "HERMES_HOME")))
	if name == "" && c.app {
		active, err := safefile.ReadText(filepath.Join(s.DataDir, "active_profile"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		name = strings.TrimSpace(string(active))
	}
	profile, err := s.volume().Get(cmp.Or(name, profiles.Default))
	return profile.Name, err
}

// holder returns the named profile in whose home a path lies, or "".
func (s *site) holder(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	for _, resolved := range []func(string) string{filepath.Clean, resolve} {
		if path, dir := resolved(path), resolved(s.volume().Dir()); path != dir && paths.Within(dir, path) {
			name, _, _ := strings.Cut(path[len(dir)+1:], "/")
			return name
		}
	}
	return ""
}

// lookup returns a variable's last value.
func lookup(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
