package snapshot

import (
	"context"
	"encoding/hex"
	"hash/fnv"
	"maps"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/filetree"
)

// maxSettling bounds the wait for a file whose change time lies in the future.
const maxSettling = 2 * time.Second

// Fingerprint stands for the state of the root file system, without the tree, the mounts and the folder
// programDir. Any change after it has returned gives another.
func (t *Tree) Fingerprint(ctx context.Context, programDir string) (string, error) {
	sum := fnv.New128a()
	var settled time.Time
	var encoded []byte
	w := &walker{ctx: ctx, skipped: maps.Clone(t.skipped), visit: func(f *found) error {
		switch f.Kind {
		case filetree.Skipped:
		case filetree.Folder:
			f.Seconds, f.Nanos = 0, 0 // Its entries say what has changed in it.
		default:
			if f.Stamp = stampOf(&f.stat); settlesAt(&f.stat).After(settled) {
				settled = settlesAt(&f.stat)
			}
		}
		encoded = f.Append(encoded[:0])
		_, err := sum.Write(encoded)
		return err
	}}
	w.skipped[programDir] = ""
	if err := w.walk(unix.AT_FDCWD, "/", "", "", 0); err != nil {
		return "", err
	}
	time.Sleep(min(time.Until(settled), maxSettling))
	return hex.EncodeToString(sum.Sum(nil)), nil
}
