package checkpoint

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
)

// Maker says who asked for a checkpoint.
type Maker string

// The makers.
const (
	ByUser  Maker = "user"
	ByModel Maker = "model"
	ByTimer Maker = "timer"
)

const (
	recordSuffix = ".checkpoint"
	pendingName  = "restore"
	packagesName = "packages"
	idBytes      = 6
)

// Record is one checkpoint.
type Record struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	MadeBy    Maker     `json:"made_by"`
	Reason    string    `json:"reason,omitempty"`
	// Files and Size count the regular files and their bytes. Added is what the store grew by.
	Files int64 `json:"files"`
	Size  int64 `json:"size"`
	Added int64 `json:"added"`
	// Workspace is where that was in the sandbox.
	Workspace wire.Exact `json:"workspace"`
	Listing   Ref        `json:"listing"`
	Packages  Packages   `json:"packages,omitzero"`

	// Damage is why the record cannot be read. Only its ID is then set.
	Damage error `json:"-"`
}

// Packages is the state of a container's own file system.
type Packages struct {
	// Image is the backend's key for a copy of it.
	Image string `json:"image"`
	// Fingerprint is the same for as long as the container is and nothing in it changes.
	Fingerprint string `json:"fingerprint"`
}

// NewID returns the id for a checkpoint.
func NewID() string {
	var id [idBytes]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// IsID reports whether text has the form of an id.
func IsID(text string) bool {
	return len(text) == 2*idBytes && strings.Trim(text, "0123456789abcdef") == ""
}

// sealed is the content of a record or another small file. Its checksum is of Data as it is written.
type sealed struct {
	Version int             `json:"version"`
	SHA256  string          `json:"sha256"`
	Data    json.RawMessage `json:"data"`
}

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func seal[T any](value T) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, `{"version":%d,"sha256":%q,"data":%s}`+"\n", Version, checksum(data), data), nil
}

func unseal[T any](dir folder, name string) (value T, err error) {
	text, err := dir.read(name)
	if err != nil {
		return value, err
	}
	var file sealed
	err = json.Unmarshal(text, &file)
	switch {
	case file.Version > Version:
		return value, newer(file.Version)
	case err != nil || file.Version != Version || !bytes.HasSuffix(text, []byte("}\n")) || file.SHA256 != checksum(file.Data) || json.Unmarshal(file.Data, &value) != nil:
		return value, damaged("%s does not match its checksum", name)
	}
	return value, nil
}

func save[T any](dir folder, name string, value T) error {
	data, err := seal(value)
	if err != nil {
		return err
	}
	return dir.write(name, data)
}

// Records lists the checkpoints, oldest first. Those that cannot be read come before the others.
func (s *Store) Records() ([]Record, error) {
	if _, err := s.checkVersion(); err != nil {
		return nil, err
	}
	names, err := s.dir.names()
	if err != nil {
		return nil, err
	}
	var records []Record
	for _, name := range names {
		id, isRecord := strings.CutSuffix(name, recordSuffix)
		if !isRecord || !IsID(id) {
			continue
		}
		r, err := unseal[Record](s.dir, name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case errors.Is(err, ErrDamaged), errors.Is(err, ErrVersion):
			r = Record{Damage: err}
		case err != nil:
			return nil, err
		}
		r.ID = id
		records = append(records, r)
	}
	slices.SortFunc(records, func(a, b Record) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), strings.Compare(a.ID, b.ID)) })
	return records, nil
}

// Pending is a restore or a fork that has begun and has not ended.
type Pending struct {
	Target string `json:"target"`
	// Undo is the checkpoint that a restore takes first. Until that exists, nothing has been changed.
	Undo string `json:"undo,omitempty"`
	// Paths are those of the tree to restore. With none, it is all.
	Paths    []wire.Exact `json:"paths,omitempty"`
	Packages bool         `json:"packages,omitempty"`
	// Source is the task that has Target, in a fork. Temporary says that Target was taken only for that.
	Source    string `json:"source,omitempty"`
	Temporary bool   `json:"temporary,omitempty"`
}

// HasPending reports cheaply whether a restore of the task is under way or was cut off.
func HasPending(home, task string) bool {
	_, err := os.Lstat(filepath.Join(home, filepath.Join(pathOf(task)...), pendingName))
	return err == nil
}

// Pending returns the restore that was cut off, or else fs.ErrNotExist.
func (s *Store) Pending() (Pending, error) { return unseal[Pending](s.dir, pendingName) }

// SetPending records a restore.
func (s *Store) SetPending(p Pending) error { return save(s.dir, pendingName, p) }

// ClearPending records that no restore is under way.
func (s *Store) ClearPending() error { return errors.Join(s.dir.remove(pendingName), s.dir.sync()) }

// SetRestoredPackages notes that a new container is in the state of its image, which spares it the next copy.
func (s *Store) SetRestoredPackages(p Packages) error { return save(s.dir, packagesName, p) }

// ImageFor returns the image that is known to hold the state with this fingerprint, if any.
func (s *Store) ImageFor(fingerprint string, records []Record) string {
	for _, r := range slices.Backward(records) {
		if r.Packages.Fingerprint == fingerprint {
			return r.Packages.Image
		}
	}
	if restored, err := unseal[Packages](s.dir, packagesName); err == nil && restored.Fingerprint == fingerprint {
		return restored.Image
	}
	return ""
}
