package profiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"hermes-supervisor/internal/sys/procstat"
	"hermes-supervisor/internal/sys/safefile"
)

const supervisorWriter = "supervisor"

func intentWord(running bool) string {
	if running {
		return Running
	}
	return Stopped
}

// RecordIntent durably saves what the operator wants, in .gateway-intent and in desired_state.
// On a full disk it changes neither. Calls for one profile must not overlap.
func (p Profile) RecordIntent(running bool) error {
	want := intentWord(running)
	var updates []update
	if have, err := p.readIntent(); have != want {
		updates = append(updates, update{name: intentFile, data: []byte(want + "\n"), keepOld: corrupt(err)})
	}
	return p.commitDesired(want, updates...)
}

// SettleIntent saves the intent in desired_state and removes .gateway-intent. Call it once the gateway's
// process has exited. If desired_state cannot be written, .gateway-intent stays. It does nothing for a
// profile that no longer exists.
func (p Profile) SettleIntent(running bool) error {
	if !isDir(p.Home) {
		return nil
	}
	if err := p.commitDesired(intentWord(running)); err != nil {
		return err
	}
	path := filepath.Join(p.Home, intentFile)
	if _, err := os.Lstat(path); err != nil {
		return nil
	}
	// Another program may have written desired_state without syncing, and it is about to be the only copy.
	// The removal needs a sync only if the file said something else, since it could come back after a crash.
	if err := p.syncState(); err != nil {
		return err
	}
	have, _ := p.readIntent()
	if err := safefile.RemoveAll(path); err != nil || have == intentWord(running) {
		return err
	}
	return safefile.SyncDir(p.Home)
}

// IntentUnsettled reports whether RecordIntent was called with no SettleIntent after it.
func (p Profile) IntentUnsettled() bool {
	_, err := os.Lstat(filepath.Join(p.Home, intentFile))
	return err == nil
}

func (p Profile) syncState() error {
	f, err := safefile.Open(p.StateFile(), os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// commitDesired commits the updates and, after them, desired_state if it differs.
func (p Profile) commitDesired(want string, updates ...update) error {
	if state, _ := p.ReadState(); state.Desired != want { // changeState handles a corrupt file.
		defer p.lockState(supervisorTimeout)()
		next, err := p.changeState(func(doc document) { doc.setText(keyDesired, want) })
		if err != nil {
			return err
		}
		updates = append(updates, next)
	}
	return p.commit(supervisorWriter, updates...)
}

// readIntent returns Running, Stopped, or "" when there is no usable .gateway-intent.
func (p Profile) readIntent() (string, error) {
	path := filepath.Join(p.Home, intentFile)
	data, err := safefile.ReadText(path)
	switch intent := word(string(data)); {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	case intent == Running || intent == Stopped:
		return intent, nil
	}
	return "", fmt.Errorf("%s is %w: it says neither running nor stopped", path, errMalformed)
}

// MarkPlannedStop writes a file that tells the process pid that its next signal is a requested stop.
func (p Profile) MarkPlannedStop(pid int) error {
	target, err := procstat.Read(pid)
	if err != nil {
		return err
	}
	note := fmt.Appendf(nil, `{"target_pid": %d, "target_start_time": %d, "stopper_pid": %d, "written_at": %q}`+"\n",
		pid, target.Born, os.Getpid(), timestamp(time.Now()))
	return p.commit(supervisorWriter, update{name: plannedStopFile, data: note})
}
