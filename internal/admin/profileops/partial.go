package profileops

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"hermes-supervisor/internal/sys/safefile"
)

// partialMark is in the name of an export that is being written. Its writer holds a lock on it.
const partialMark = ".partial-export-"

// isPartialExport also knows the name that earlier versions used.
func isPartialExport(name string) bool {
	return strings.HasPrefix(name, ".") && (strings.Contains(name, partialMark) || strings.Contains(name, ".tar.gz.tmp-"))
}

// createPartialExport makes the locked file that is to be renamed to path.
func createPartialExport(path string) (*os.File, error) {
	dir := filepath.Dir(path)
	removePartialExports(dir)
	for {
		f, err := safefile.OpenFile(filepath.Join(dir, "."+filepath.Base(path)+partialMark+rand.Text()[:10]), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return nil, err
		}
		_ = syscall.Flock(int(f.Fd()), syscall.LOCK_EX) // Where there are no locks, nothing is swept either.
		if exists(f.Name()) {
			return f, nil
		}
		_ = f.Close() // Another command's sweep came before the lock.
	}
}

// sweepExports removes what killed exports left in the usual places.
func (o *Ops) sweepExports() {
	removePartialExports(string(o.volume))
	removePartialExports(filepath.Join(string(o.volume), exportFolder))
}

func removePartialExports(dir string) {
	entries, _ := safefile.ReadDir(dir) // What cannot be listed cannot be swept.
	for _, e := range entries {
		if !isPartialExport(e.Name()) {
			continue
		}
		if f, err := safefile.Open(filepath.Join(dir, e.Name()), os.O_RDWR|syscall.O_NOFOLLOW, 0); err == nil {
			if syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
				_ = safefile.Remove(f.Name())
			}
			_ = f.Close()
		}
	}
}
