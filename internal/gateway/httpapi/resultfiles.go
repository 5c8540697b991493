package httpapi

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// blockSize is what a file is taken to cost at least, which also bounds their number.
const blockSize = 4096

// outcome is the result of the first request with an idempotency key.
type outcome struct {
	Result ExecResult `json:"result"`
	Error  *Error     `json:"error,omitempty"`
}

type resultFile struct {
	name    string
	size    int64
	written time.Time
}

// resultFiles keeps each outcome in a file of its own, for KeyLife and within a total size. The files are
// not synced: a result may be lost, since its key is not.
type resultFiles struct {
	dir   string
	limit int64
	files []resultFile // The oldest is first.
	size  int64
}

func (r *resultFiles) path(id digest) string { return filepath.Join(r.dir, hex.EncodeToString(id[:])) }

// load lists what earlier servers wrote.
func (r *resultFiles) load() {
	entries, _ := safefile.ReadDir(r.dir) // There is no folder before the first result.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			r.add(entry.Name(), info.Size(), info.ModTime())
		}
	}
	slices.SortFunc(r.files, func(a, b resultFile) int { return a.written.Compare(b.written) })
}

func (r *resultFiles) add(name string, size int64, written time.Time) {
	size = (size/blockSize + 1) * blockSize
	r.files, r.size = append(r.files, resultFile{name, size, written}), r.size+size
}

// trim removes the files that are too old, and then the oldest until the rest fit.
func (r *resultFiles) trim(now time.Time) {
	for len(r.files) > 0 && (r.size > r.limit || now.Sub(r.files[0].written) >= KeyLife) {
		_ = safefile.Remove(filepath.Join(r.dir, r.files[0].name))
		r.size, r.files = r.size-r.files[0].size, r.files[1:]
	}
}

// forget removes what an earlier use of a key left.
func (r *resultFiles) forget(id digest) {
	if safefile.Remove(r.path(id)) != nil {
		return
	}
	if at := slices.IndexFunc(r.files, func(f resultFile) bool { return f.name == filepath.Base(r.path(id)) }); at >= 0 {
		r.size -= r.files[at].size
		r.files = slices.Delete(r.files, at, at+1)
	}
}

// write gives up on a disk that refuses: a retry is then told that the result is gone.
func (r *resultFiles) write(id digest, data []byte, now time.Time) {
	if safefile.MakeDirs(r.dir) != nil || safefile.WriteFile(r.path(id), data, 0o600) != nil {
		_ = safefile.Remove(r.path(id))
		return
	}
	r.add(filepath.Base(r.path(id)), int64(len(data)), now)
	r.trim(now)
}

func (r *resultFiles) read(id digest) (o outcome, found bool) {
	f, err := safefile.Open(r.path(id), os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return o, false
	}
	defer f.Close()
	err = json.NewDecoder(f).Decode(&o)
	return o, err == nil
}
