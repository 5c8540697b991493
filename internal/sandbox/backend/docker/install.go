package docker

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"hermes-supervisor/internal/sys/safefile"
)

// idFile holds the install's id. Its bytes, far past its end, also serve as locks: one for each
// task and one for each living process.
const idFile = ".install-id"

// installID reads the id, making it on first use. Racing makers each append a line, and all read the first.
func installID(volume string) (string, error) {
	path := filepath.Join(volume, idFile)
	read := func() (string, error) {
		data, err := safefile.ReadText(path)
		first, _, _ := bytes.Cut(bytes.TrimSpace(data), []byte("\n"))
		return string(bytes.TrimSpace(first)), err
	}
	if id, err := read(); id != "" || err != nil && !errors.Is(err, os.ErrNotExist) {
		return id, err
	}
	f, err := safefile.Open(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err == nil {
		_, err = f.WriteString(rand.Text() + "\n")
		err = errors.Join(err, f.Sync(), f.Close(), safefile.SyncDir(volume))
	}
	if err != nil {
		return "", fmt.Errorf("cannot record this install's id: %w", err)
	}
	return read()
}
