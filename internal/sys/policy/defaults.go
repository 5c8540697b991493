package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

// Defaults are the values under root's own `terminal:`, by key. They hold with isolation or without it.
type Defaults map[string]Pin

// Unpublished gives the defaults while no supervisor runs. A program that can read the configuration sets it at its start.
var Unpublished = func() (Defaults, error) { return Defaults{}, nil }

// DefaultsFile has a folder of its own, because an agent's right to read a file ends when that is replaced.
func DefaultsFile(run paths.RunDir) string {
	return filepath.Join(string(run), "defaults", "terminal.json")
}

// Publish puts the defaults in force. It needs root's file rights.
func (d Defaults) Publish(run paths.RunDir) error {
	data, err := json.Marshal(d)
	if err != nil {
		return err
	}
	return errors.Join(safefile.PublishFolder(filepath.Dir(DefaultsFile(run))), safefile.Publish(DefaultsFile(run), data))
}

// DefaultsInForce returns the defaults that the supervisor has published. After an error nothing may be allowed.
func DefaultsInForce() (defaults Defaults, err error) {
	data, err := safefile.Read(DefaultsFile(paths.FindRunDir()))
	if errors.Is(err, fs.ErrNotExist) {
		return Unpublished()
	} else if err == nil {
		err = json.Unmarshal(data, &defaults)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the sandbox defaults in force: %w; restart the container", err)
	}
	return defaults, nil
}
