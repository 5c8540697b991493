package profileops

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/dotenv"
	"hermes-supervisor/internal/text/yamledit"
)

const forwardKey = "docker_forward_env"

// Secret is a name in .env.
type Secret struct {
	Name string `json:"name"`
	// Forwarded says whether sandbox commands see it.
	Forwarded bool `json:"forwarded"`
	// Hosts get it in place of the placeholder that sandbox commands see.
	Hosts []string `json:"hosts,omitempty"`
}

// Secrets lists the names in a profile's .env, in order.
func Secrets(p profiles.Profile) ([]Secret, error) {
	all := []Secret{}
	values, err := dotenv.Load(p.EnvFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return all, err
	}
	s := readable(p)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		_, forwarded := s.Forwarded[name]
		all = append(all, Secret{Name: name, Forwarded: forwarded, Hosts: hostsOf(s, name)})
	}
	return all, nil
}

// SetSecret writes a value to .env, and with forward also lets sandbox commands see it.
func (o *Ops) SetSecret(p profiles.Profile, name, value string, forward bool) error {
	unlock, err := lockEdits(p)
	if err != nil {
		return err
	}
	defer unlock()
	// Both edits are prepared first, so that a mistake in either file changes neither.
	config := new(draft)
	if forward {
		if config, err = draftConfig(p, func(old []byte) ([]byte, error) { return addForwarded(p, old, name) }); err != nil {
			return err
		}
	}
	if err := editEnv(p, func(old []byte) ([]byte, error) { return dotenv.Set(old, name, value) }); err != nil {
		return err
	}
	if err := config.save(); err != nil {
		return fmt.Errorf("the secret is saved, but not forwarded: %w", err)
	}
	if _, set := os.LookupEnv(name); set && !readable(p).IsHidden(name) {
		o.warnf("%s is also set in the container's environment, which wins over .env", name)
	}
	if forward {
		o.warnOfEffect(p, forwardKey)
	}
	return nil
}

// UnsetSecret removes a name from .env, and says whether it was there.
func (o *Ops) UnsetSecret(p profiles.Profile, name string) (found bool, err error) {
	unlock, err := lockEdits(p)
	if err != nil {
		return false, err
	}
	defer unlock()
	err = editEnv(p, func(old []byte) (next []byte, err error) {
		if next, found, err = dotenv.Unset(old, name); !found {
			next = old
		}
		return next, err
	})
	return found, err
}

func editEnv(p profiles.Profile, change func(old []byte) ([]byte, error)) error {
	d, err := openDraft(p.EnvFile())
	if err != nil {
		return err
	}
	if d.next, err = change(d.old); err != nil {
		return fmt.Errorf("cannot edit %s: %w", d.path, err)
	}
	if d.perm != 0o600 {
		// Even a file that says the same is written again, to make it private.
		d.perm, d.old = 0o600, nil
	}
	return d.save()
}

func addForwarded(p profiles.Profile, config []byte, name string) ([]byte, error) {
	s, err := fileSettings(p, config)
	if err != nil || slices.Contains(s.ForwardEnv, name) {
		return config, err
	}
	path := []string{section, forwardKey}
	if next, isList, err := yamledit.Append(config, path, yamledit.Text(name)); isList || err != nil {
		return next, err
	}
	var list yaml.Node
	if err := list.Encode(append(s.ForwardEnv, name)); err != nil {
		return nil, err
	}
	return yamledit.Set(config, path, &list)
}

// fileSettings returns what a config.yaml says by itself, without the variables that override it.
func fileSettings(p profiles.Profile, config []byte) (settings.Settings, error) {
	return settings.Parse(p.Home, config, nil, func(string) (string, bool) { return "", false })
}
