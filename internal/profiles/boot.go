package profiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// The values of Decision.Prior when no file gave one.
const (
	PriorNone    = "none"
	PriorCorrupt = "corrupt"
)

// Decision is what boot does with one gateway.
type Decision struct {
	Start bool
	// Prior is the value that decided: a state, PriorNone or PriorCorrupt.
	Prior string
	// Warning says which file or value was ignored, and why.
	Warning error
}

// Plan decides whether the gateway starts at boot. It writes nothing. With bootstrap, the gateway starts
// unless a file says that it was stopped.
func (p Profile) Plan(bootstrap bool) Decision {
	intent, intentErr := p.readIntent()
	state, stateErr := p.ReadState()
	d := decide(intent, state, bootstrap)
	d.Warning = stateErr
	if intentErr != nil && stateErr != nil {
		d.Warning = fmt.Errorf("%w; %w", intentErr, stateErr)
	} else if intentErr != nil {
		d.Warning = intentErr
	}
	if d.Warning == nil && !slices.Contains([]string{"", Running, Stopped}, state.Desired) {
		d.Warning = fmt.Errorf("%s: desired_state is %.40q; it must be running or stopped", p.StateFile(), state.Desired)
	}
	if d.Warning != nil && d.Prior == PriorNone {
		d.Prior = PriorCorrupt
	}
	return d
}

func decide(intent string, state State, bootstrap bool) Decision {
	for _, wanted := range []string{intent, state.Desired} {
		if wanted == Running || wanted == Stopped {
			return Decision{Start: wanted == Running, Prior: wanted}
		}
	}
	switch state.Gateway {
	case Running, Degraded, Draining:
		return Decision{Start: true, Prior: state.Gateway}
	case Stopped:
		return Decision{Prior: Stopped}
	case Starting, StartupFailed:
		return Decision{Start: bootstrap, Prior: state.Gateway}
	}
	return Decision{Start: bootstrap, Prior: PriorNone}
}

// RemoveStale removes the files that name processes of an earlier container.
func (p Profile) RemoveStale() error {
	var failed []error
	for _, name := range []string{pidFile, processesFile} {
		if err := safefile.Remove(filepath.Join(p.Home, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			failed = append(failed, err)
		}
	}
	return errors.Join(failed...)
}

// BootEntry is one profile's line in the boot log.
type BootEntry struct {
	Profile string
	Decision
}

const bootLogLimit = 256 << 10

// BootLog is the path of the log of boot decisions.
func (v Volume) BootLog() string { return filepath.Join(string(v), "logs", "container-boot.log") }

// AppendBootLog adds one boot's lines. A full log is rotated first, so a boot is never split.
func (v Volume) AppendBootLog(entries []BootEntry) error {
	var lines []byte
	now := timestamp(time.Now())
	for _, e := range entries {
		action := "registered"
		if e.Start {
			action = "started"
		}
		lines = fmt.Appendf(lines, "%s profile=%s prior_state=%s action=%s\n", now, e.Profile, e.Prior, action)
	}
	path := v.BootLog()
	if err := safefile.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if info, err := os.Lstat(path); err == nil && (info.Size() >= bootLogLimit || !info.Mode().IsRegular()) {
		if err := safefile.Rename(path, path+".1"); err != nil {
			return err
		}
	}
	f, err := safefile.Open(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(lines)
	return errors.Join(err, f.Close())
}
