package profileops

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

const editTimeout = 30 * time.Second

// lockEdits keeps two commands from undoing each other's change to config.yaml or .env.
func lockEdits(p profiles.Profile) (unlock func(), err error) {
	f, err := safefile.Open(filepath.Join(p.Home, ".edit.lock"), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o644)
	if err != nil {
		return nil, fmt.Errorf("cannot change the profile %s: %w", p.Name, err)
	}
	deadline := time.Now().Add(editTimeout)
	for errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		if time.Now().After(deadline) {
			_ = f.Close()
			return nil, fmt.Errorf("another command has been changing the profile %s for %s; end it and try again", p.Name, editTimeout)
		}
		time.Sleep(5 * time.Millisecond)
	}
	// An edit would make a half-written file look whole.
	if _, err := settings.Load(p.Home); errors.Is(err, settings.ErrIncomplete) {
		_ = f.Close()
		return nil, fmt.Errorf("nothing was changed: %w", err)
	}
	return func() {
		settings.RememberEdit(p.Home)
		_ = f.Close()
	}, nil
}

// draft is a file as it is, and as it is to be.
type draft struct {
	path      string
	old, next []byte
	perm      fs.FileMode
}

// openDraft reads a file, which may be missing. A link stays a link: the file it leads to is edited.
func openDraft(path string) (*draft, error) {
	d := &draft{path: path, perm: 0o644}
	target, err := safefile.EvalSymlinks(path)
	if err == nil {
		d.path = target
	} else if errors.Is(err, safefile.ErrLeavesProfile) {
		return nil, err
	}
	if info, err := os.Stat(d.path); err == nil {
		d.perm = info.Mode().Perm()
	}
	data, err := settings.ReadFile(d.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	d.old, d.next = data, data
	return d, nil
}

func (d *draft) save() error {
	if bytes.Equal(d.old, d.next) {
		return nil
	}
	if len(d.next) > safefile.Limit {
		return fmt.Errorf("%s would be %w", d.path, safefile.ErrTooLarge)
	}
	err := safefile.Write(d.path, d.next, d.perm)
	if errors.Is(err, syscall.EBUSY) {
		return fmt.Errorf("%s is mounted as a single file, which cannot be replaced; edit it on the host, or mount its folder", d.path)
	}
	return err
}
