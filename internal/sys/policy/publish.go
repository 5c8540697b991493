package policy

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

// A pin may hold a secret, so agents cannot read the whole policy's file. Each reads the copy in its own folder of
// RunDir.Pins or, if there is none, the copy that has no pins.
const copyName = "policy.json"

// Publish puts a policy in force. It needs root's file rights.
func Publish(run paths.RunDir, p *Policy) error {
	write := func(path string, pins map[string]Pins) error {
		view := *p
		view.Profiles = pins
		data, err := json.Marshal(view)
		if err != nil {
			return err
		}
		return errors.Join(safefile.PublishFolder(filepath.Dir(path)), safefile.Publish(path, data))
	}
	err := errors.Join(write(run.Policy(), p.Profiles), write(filepath.Join(run.Isolation(), copyName), nil), write(ownCopy(run, DefaultProfile), p.Profiles))
	for name, pins := range p.Profiles {
		if name != DefaultProfile {
			err = errors.Join(err, write(ownCopy(run, name), map[string]Pins{name: pins}))
		}
	}
	folders, listErr := os.ReadDir(run.Pins())
	for _, folder := range folders {
		if _, pinned := p.Profiles[folder.Name()]; !pinned && folder.Name() != DefaultProfile {
			err = errors.Join(err, os.RemoveAll(ownCopy(run, folder.Name())))
		}
	}
	return errors.Join(err, listErr)
}

func ownCopy(run paths.RunDir, profile string) string {
	return filepath.Join(run.Pins(), profile, copyName)
}

// file returns the file from which this process learns the policy.
func file() string {
	run := paths.FindRunDir()
	profile, isAgent := confine.Self()
	if !isAgent {
		return run.Policy()
	}
	if _, err := os.Lstat(ownCopy(run, profile)); err == nil {
		return ownCopy(run, profile)
	}
	return filepath.Join(run.Isolation(), copyName)
}
