package profileops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/suggest"
	"hermes-supervisor/internal/text/yamledit"
)

const section = "terminal"

// ConfigKeys lists the keys that can be read and set, as they are typed.
func ConfigKeys() []string {
	keys := settings.Keys()
	for i := range keys {
		keys[i] = section + "." + keys[i]
	}
	return keys
}

// cleanKey returns the name under `terminal:` that a typed key means.
func cleanKey(typed string) (string, error) {
	head, rest, nested := strings.Cut(strings.ToLower(strings.TrimSpace(typed)), ".")
	if nested && head == section {
		return settings.CleanKey(rest)
	}
	if key, err := settings.CleanKey(head); err == nil && !nested {
		return key, nil
	}
	return "", fmt.Errorf("unknown key %.80q (`hermes config get` lists the keys; an agent's own are edited in config.yaml)%s",
		typed, suggest.Hint(typed, ConfigKeys()))
}

// Config returns the values in force and their sources: that of one key, or all for "" or "terminal".
func (o *Ops) Config(p profiles.Profile, typedKey string) ([]settings.Value, error) {
	s, err := settings.Load(p.Home)
	if err != nil {
		return nil, err
	}
	values := s.Values()
	if typedKey != "" && !strings.EqualFold(typedKey, section) {
		key, err := cleanKey(typedKey)
		if err != nil {
			return nil, err
		}
		values = slices.DeleteFunc(values, func(v settings.Value) bool { return v.Key != key })
	}
	for i := range values {
		values[i].Key = section + "." + values[i].Key
	}
	for _, warning := range s.Warnings {
		o.warn(warning)
	}
	return values, nil
}

// SetConfig checks a value and writes it to config.yaml. It returns the key's full name.
func (o *Ops) SetConfig(p profiles.Profile, typedKey, text string) (string, error) {
	key, err := cleanKey(typedKey)
	if err != nil {
		return "", err
	}
	value, err := settings.ParseValue(key, text)
	if err != nil {
		return "", err
	}
	if key == "backend" {
		if err := backend.CheckName(value.Value); err != nil {
			return "", err
		}
	}
	return section + "." + key, o.editConfig(p, key, func(old []byte) ([]byte, error) {
		return yamledit.Set(old, []string{section, key}, value)
	})
}

// UnsetConfig removes a key from config.yaml. It returns the key's full name, and whether it was there.
func (o *Ops) UnsetConfig(p profiles.Profile, typedKey string) (name string, found bool, err error) {
	key, unknown := cleanKey(typedKey)
	if unknown != nil {
		// A misspelt key that is in the file can be taken out too.
		key = strings.TrimPrefix(typedKey, section+".")
	}
	err = o.editConfig(p, key, func(old []byte) (next []byte, err error) {
		next, found, err = yamledit.Unset(old, []string{section, key})
		return next, err
	})
	if err == nil && !found {
		err = unknown
	}
	return section + "." + key, found, err
}

func (o *Ops) editConfig(p profiles.Profile, key string, change func(old []byte) ([]byte, error)) error {
	unlock, err := lockEdits(p)
	if err != nil {
		return err
	}
	defer unlock()
	d, err := draftConfig(p, change)
	if err != nil {
		return err
	}
	if err := d.save(); err != nil {
		return err
	}
	o.warnOfEffect(p, key)
	return nil
}

// draftConfig refuses a change that breaks a good file. A file with several bad values can be
// corrected one value at a time.
func draftConfig(p profiles.Profile, change func(old []byte) ([]byte, error)) (*draft, error) {
	d, err := openDraft(p.ConfigFile())
	if err != nil {
		return nil, err
	}
	if d.next, err = change(d.old); err != nil {
		return nil, fmt.Errorf("cannot edit %s: %s", d.path, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	if err := checkConfig(p, d.next); err != nil && checkConfig(p, d.old) == nil {
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	return d, nil
}

func checkConfig(p profiles.Profile, config []byte) error {
	s, err := fileSettings(p, config)
	if err != nil {
		return err
	}
	return backend.CheckAllValues(s)
}

// warnOfEffect says when the file's value is not the one in force.
func (o *Ops) warnOfEffect(p profiles.Profile, key string) {
	s, err := settings.Load(p.Home)
	if err == nil {
		if source := s.Source(key); strings.HasPrefix(source, settings.Variable(key)) {
			o.warnf("%s overrides config.yaml", source)
		}
		err = cmp.Or(backend.CheckUse(s), backend.CheckValues(s))
	}
	if err != nil {
		o.warnf("sandbox commands will fail until this is mended: %v", err)
	}
}
