package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sys/safefile"
)

// Extras are what one task has beyond its profile's settings. They hold for every caller of the task.
type Extras struct {
	Image           string   `json:"image,omitempty"`
	NoNetwork       bool     `json:"no_network,omitempty"`
	CredentialFiles []string `json:"credential_files,omitempty"`
	Volumes         []string `json:"volumes,omitempty"`
	Flags           []string `json:"flags,omitempty"`
}

func (e Extras) none() bool {
	return e.Image == "" && !e.NoNetwork && len(e.CredentialFiles)+len(e.Volumes)+len(e.Flags) == 0
}

// extrasDir is beside the tasks' folders, which sandboxes can write, and not in them.
func extrasDir(home string) string { return filepath.Join(home, "sandboxes", "extras") }

func (s Settings) extrasFile(task string) string {
	return filepath.Join(extrasDir(s.home), naming.Clean(task)+".json")
}

// Extras returns what is saved with a task.
func (s Settings) Extras(task string) (Extras, error) { return readExtras(s.extrasFile(task)) }

func readExtras(file string) (extras Extras, err error) {
	data, err := safefile.Read(file)
	if errors.Is(err, fs.ErrNotExist) {
		return extras, nil
	} else if err == nil {
		err = json.Unmarshal(data, &extras)
	}
	if err != nil {
		return Extras{}, fmt.Errorf("cannot read the task's own settings in %s: %w; remove that file to do without them", file, err)
	}
	return extras, nil
}

// SaveExtras replaces what is saved with a task.
func (s Settings) SaveExtras(task string, extras Extras) error {
	if extras.none() {
		if err := safefile.Remove(s.extrasFile(task)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	data, err := json.Marshal(extras)
	if err == nil {
		err = safefile.MkdirAll(extrasDir(s.home), 0o700)
	}
	if err != nil {
		return err
	}
	return safefile.Write(s.extrasFile(task), data, 0o600)
}

// TaskCredentialFiles lists the credential files that any task of the profile at home has of its own.
func TaskCredentialFiles(home string) (files []string, err error) {
	entries, err := safefile.ReadDir(extrasDir(home))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			extras, readErr := readExtras(filepath.Join(extrasDir(home), entry.Name()))
			files, err = append(files, extras.CredentialFiles...), errors.Join(err, readErr)
		}
	}
	return files, err
}

// ForTask returns the settings with the task's extras applied.
func (s Settings) ForTask(task string) (Settings, error) {
	extras, err := s.Extras(task)
	if err == nil && !extras.none() {
		s, err = s.With(extras, s.extrasFile(task))
	}
	if err != nil {
		return s, err
	}
	return s, s.CheckCredentialFiles()
}

// With returns the settings with extras applied. Errors about them name source.
func (s Settings) With(extras Extras, source string) (Settings, error) {
	s.sources = maps.Clone(s.sources)
	extras = s.isolateExtras(extras, source)
	extend := func(key string, list *[]string, more []string) {
		if len(more) > 0 {
			*list, s.sources[key] = slices.Concat(*list, more), s.Source(key)+", with "+source
		}
	}
	extend("credential_files", &s.CredentialFiles, extras.CredentialFiles)
	extend("docker_volumes", &s.Volumes, extras.Volumes)
	extend("docker_extra_args", &s.ExtraArgs, extras.Flags)
	if extras.NoNetwork {
		s.Network, s.sources["docker_network"] = false, source
	}
	if extras.Image != "" {
		s.sources["docker_image"] = source
		if image := (imageName{&s.Image}); !image.set(input{text: extras.Image}) {
			return s, s.Errorf("docker_image", "%.80q is wrong; it must be %s", extras.Image, image.wants())
		}
	}
	return s, s.resolvePaths(s.home)
}
