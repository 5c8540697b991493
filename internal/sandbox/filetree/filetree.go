// Package filetree describes a tree of files as a sorted stream of entries. sandboxd and the store of
// checkpoints exchange such streams, and the store keeps the entries in this encoding, so it must not change.
package filetree

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Kind is the type of an entry.
type Kind byte

// The kinds of entry.
const (
	File    Kind = 'f'
	Folder  Kind = 'd'
	Symlink Kind = 'l'
	Pipe    Kind = 'p'
	// Other is a socket or a device. It can be removed, but not made again.
	Other Kind = 'o'
	// Skipped is a path that was not read, such as a mount. Nothing at or below it may be changed.
	Skipped Kind = 's'
)

// The names at the top of a tree.
const (
	Home = "home"
	// Shell is a file that holds the shell's state.
	Shell = "shell"
	// UserHome is the home of the sandbox's user, where that is not Home.
	UserHome  = "user"
	Workspace = "workspace"
)

// IsMount is the Target of a path that was skipped because it is a mount.
const IsMount = "a mount"

// MaxPath bounds a path and a link's target.
const MaxPath = 16 << 10

// ErrMalformed marks a stream that breaks this package's rules.
var ErrMalformed = errors.New("malformed list of files")

// Entry is one path in a tree.
type Entry struct {
	// Path starts with one of the names at the top, and has slashes between its elements.
	Path string
	Kind Kind
	Meta
	Size int64
	// Stamp changes whenever a file's content may have. Zero means that there is no telling.
	Stamp uint64
	// Target is what a Symlink holds, the earlier path of a File that is a hard link to it, or why a
	// path was Skipped. A path that was skipped for no reason worth telling has none.
	Target string
}

// Meta is what can be set on a file without writing it.
type Meta struct {
	// Mode holds the twelve permission bits.
	Mode     uint16
	UID, GID uint32
	// Seconds and Nanos are the time of the last modification.
	Seconds int64
	Nanos   uint32
}

const headerSize = 43

// Append encodes the entry.
func (e Entry) Append(b []byte) []byte {
	order := binary.BigEndian
	b = order.AppendUint16(append(b, byte(e.Kind)), e.Mode)
	b = order.AppendUint32(order.AppendUint32(b, e.UID), e.GID)
	b = order.AppendUint32(order.AppendUint64(b, uint64(e.Seconds)), e.Nanos)
	b = order.AppendUint64(order.AppendUint64(b, uint64(e.Size)), e.Stamp)
	b = order.AppendUint16(order.AppendUint16(b, uint16(len(e.Path))), uint16(len(e.Target)))
	return append(append(b, e.Path...), e.Target...)
}

// Read decodes an entry, and checks all that can be told from it alone. It gives io.EOF only between entries.
func Read(r io.Reader) (Entry, error) {
	var h [headerSize]byte
	if _, err := io.ReadFull(r, h[:]); err != nil {
		return Entry{}, err
	}
	order := binary.BigEndian
	e := Entry{
		Kind: Kind(h[0]), Size: int64(order.Uint64(h[23:])), Stamp: order.Uint64(h[31:]),
		Meta: Meta{Mode: order.Uint16(h[1:]), UID: order.Uint32(h[3:]), GID: order.Uint32(h[7:]), Seconds: int64(order.Uint64(h[11:])), Nanos: order.Uint32(h[19:])},
	}
	pathSize, targetSize := int(order.Uint16(h[39:])), int(order.Uint16(h[41:]))
	if pathSize > MaxPath || targetSize > MaxPath {
		return Entry{}, fmt.Errorf("%w: a path is too long", ErrMalformed)
	}
	text := make([]byte, pathSize+targetSize)
	if _, err := io.ReadFull(r, text); err != nil {
		return Entry{}, cutShort(err)
	}
	e.Path, e.Target = string(text[:pathSize]), string(text[pathSize:])
	if !e.valid() {
		return Entry{}, fmt.Errorf("%w: the entry %.100q is not valid", ErrMalformed, e.Path)
	}
	return e, nil
}

func (e Entry) valid() bool {
	switch e.Kind {
	case File:
		if e.Target != "" && (!validPath(e.Target) || Compare(e.Target, e.Path) >= 0) {
			return false
		}
	case Folder, Symlink, Pipe, Other, Skipped:
	default:
		return false
	}
	return validPath(e.Path) && e.Size >= 0 && e.Mode <= 0o7777 && e.Nanos < 1e9
}

func validPath(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." || strings.IndexByte(name, 0) >= 0 {
			return false
		}
	}
	return true
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Compare orders paths as a walk does that takes each folder's names by their bytes.
func Compare(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// Within reports whether path is dir or lies below it.
func Within(dir, path string) bool {
	return strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/')
}

// Split returns the folder that a path is in, which is empty at the top, and its name there.
func Split(path string) (dir, name string) {
	at := strings.LastIndexByte(path, '/')
	return path[:max(at, 0)], path[at+1:]
}

// Order checks that entries form a tree: each follows the one before, and is in a folder that was listed.
type Order struct{ last, folder string }

// Check takes the next entry.
func (o *Order) Check(e Entry) error {
	dir, _ := Split(e.Path)
	if Compare(o.last, e.Path) >= 0 || dir != "" && !Within(dir, o.folder) {
		return fmt.Errorf("%w: %.100q is out of place", ErrMalformed, e.Path)
	}
	if o.last, o.folder = e.Path, dir; e.Kind == Folder {
		o.folder = e.Path
	}
	return nil
}
