package httpapi

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// keyState is what is known of the command that has an idempotency key.
type keyState byte

const (
	keyStarted keyState = 's'
	keyEnded   keyState = 'e'
	// keyFreed is for a command that was refused before it started.
	keyFreed keyState = 'f'
)

type keyRecord struct {
	state   keyState
	at      int64 // In Unix seconds.
	request digest
}

// keyLog is a file with a line for each change to a key, of which the last counts. A line also
// starts with a newline, so that one torn by a crash does not take the next with it.
type keyLog struct {
	dir  string
	keys map[digest]keyRecord
	// lines counts those in the file, to tell when rewriting it is worthwhile.
	lines int
}

const keyLine = "\n%c %d %x %x\n"

func (l *keyLog) path() string { return filepath.Join(l.dir, "keys") }

// load reads the file, unless it has been read.
func (l *keyLog) load() error {
	if l.keys != nil {
		return nil
	}
	keys := map[digest]keyRecord{}
	f, err := safefile.Open(l.path(), os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		l.keys = keys
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	for l.lines = 0; lines.Scan(); {
		var record keyRecord
		var id, request []byte
		_, err := fmt.Sscanf(lines.Text(), "%c %d %x %x", &record.state, &record.at, &id, &request)
		if err == nil && len(id) == len(digest{}) && len(request) == len(id) {
			record.request = digest(request)
			keys[digest(id)] = record
			l.lines++
		}
	}
	if lines.Err() != nil {
		return fmt.Errorf("read %s: %w", l.path(), lines.Err())
	}
	l.keys = keys
	return nil
}

// append records a change. It returns the file, for the caller to sync without holding up others, and to close.
func (l *keyLog) append(id digest, record keyRecord) (*os.File, error) {
	l.keys[id] = record
	if err := safefile.MakeDirs(l.dir); err != nil {
		return nil, err
	}
	f, err := safefile.Open(l.path(), os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if info, statErr := f.Stat(); statErr != nil || info.Size() == 0 {
		err = safefile.SyncDir(l.dir)
	}
	if err == nil {
		_, err = fmt.Fprintf(f, keyLine, record.state, record.at, id[:], record.request[:])
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	l.lines++
	return f, nil
}

func (r keyRecord) isLive(now time.Time) bool {
	return r.state != keyFreed && now.Sub(time.Unix(r.at, 0)) < KeyLife
}

// compact rewrites the file once most of its lines no longer count. Each key has two.
func (l *keyLog) compact() {
	if l.lines <= 4*len(l.keys) {
		return
	}
	var text bytes.Buffer
	for id, record := range l.keys {
		fmt.Fprintf(&text, keyLine, record.state, record.at, id[:], record.request[:])
	}
	if safefile.Write(l.path(), text.Bytes(), 0o600) == nil { // The longer file says the same.
		l.lines = len(l.keys)
	}
}
