package sandboxd

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/patch"
	"hermes-supervisor/internal/text/truncate"
)

const (
	// patchAttempts bounds how often a patch starts again because a command changed the file meanwhile.
	patchAttempts = 5
	// folderLockTimeout is short because a command may hold the same lock for its own purposes.
	folderLockTimeout = 2 * time.Second
)

var errChanging = errors.New("another program keeps changing it; stop that, and try again")

func (s *server) patch(c *channel) (done wire.Done, err error) {
	edit := patch.Edit{Old: string(c.request.Edit.Old), New: string(c.request.Edit.New), All: c.request.Edit.All}
	// The lock comes before the disk slot, so that waiting edits leave the slots to other requests.
	s.editing.Lock()
	defer s.editing.Unlock()
	s.disk.acquire()
	defer s.disk.release()
	path := s.pathOf(c.request)
	for range patchAttempts {
		if err = c.left.Err(); err != nil {
			break
		}
		if done.Patch, err = patchFile(path, edit); !errors.Is(err, errChanging) {
			break
		}
	}
	if err == nil {
		done.File, err = stat(path)
	}
	return done, cannot("patch", path, err)
}

func patchFile(path string, edit patch.Edit) (patch.Outcome, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return patch.Outcome{}, err
	}
	defer lockFolder(filepath.Dir(path))()
	before, err := os.Stat(path)
	if err != nil {
		return patch.Outcome{}, err
	}
	if before.Size() > patch.MaxFile && before.Mode().IsRegular() {
		return patch.Oversized(), nil
	}
	content := truncate.Limited{Limit: patch.MaxFile, Data: make([]byte, 0, min(before.Size(), patch.MaxFile))}
	if err := readFile(path, &content); err != nil {
		return patch.Outcome{}, err
	}
	edited, outcome := patch.Apply(content.Data, edit)
	if outcome.Refused != "" {
		return outcome, nil
	}
	staged, err := stage(path, bytes.NewReader(edited))
	if err != nil {
		return patch.Outcome{}, err
	}
	defer staged.discard()
	if changedSince(path, before) {
		return patch.Outcome{}, errChanging
	}
	return outcome, staged.commit()
}

func changedSince(path string, before fs.FileInfo) bool {
	now, err := os.Stat(path)
	return err != nil || !os.SameFile(now, before) || now.Size() != before.Size() || !now.ModTime().Equal(before.ModTime())
}

// lockFolder keeps out the patches of other sandboxes that mount the same folder. The file cannot carry the lock,
// since it is replaced. Where the lock cannot be had, changedSince is the only guard.
func lockFolder(path string) (unlock func()) {
	dir, err := os.Open(path)
	if err != nil {
		return func() {}
	}
	for deadline := time.Now().Add(folderLockTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			break
		}
	}
	return func() { dir.Close() }
}
