package checkpoint

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"slices"

	"github.com/restic/chunker"

	"hermes-supervisor/internal/sandbox/filetree"
)

// kind says what a Ref stands for. It is hashed with the content, so that a file can never pass for a listing.
type kind byte

const (
	holeKind    kind = iota // Zeros, which have no blob.
	dataKind                // A part of a file.
	entriesKind             // A part of a listing.
	indexKind               // The Refs of the parts of something.
)

// Ref names a file's content or a listing. Equal content has equal Refs. The zero Ref is an empty file.
type Ref struct {
	kind kind
	// size is that of all that it stands for.
	size int64
	hash hash
}

const (
	refSize = 1 + 8 + 32
	// fanout is the most Refs in an index, and maxLevels is enough of those for any file.
	fanout    = 1024
	maxLevels = 8
)

func refOf(k kind, data []byte) Ref {
	return Ref{kind: k, size: int64(len(data)), hash: hashOf(k, data)}
}

func (r Ref) append(b []byte) []byte {
	return append(binary.BigEndian.AppendUint64(append(b, byte(r.kind)), uint64(r.size)), r.hash[:]...)
}

func parseRef(b []byte) Ref {
	return Ref{kind: kind(b[0]), size: int64(binary.BigEndian.Uint64(b[1:])), hash: hash(b[9:])}
}

// MarshalText encodes the Ref in hex.
func (r Ref) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, r.append(nil)), nil }

// UnmarshalText is the inverse of MarshalText.
func (r *Ref) UnmarshalText(text []byte) error {
	b, err := hex.AppendDecode(nil, text)
	if err != nil || len(b) != refSize {
		return damaged("a reference is malformed")
	}
	*r = parseRef(b)
	return nil
}

// putFunc stores a blob, or only names it.
type putFunc func(kind, []byte) (Ref, error)

func nameOnly(k kind, data []byte) (Ref, error) { return refOf(k, data), nil }

// joiner makes one Ref of any number, and holds only a few at a time.
type joiner struct {
	put    putFunc
	levels [maxLevels][]Ref
}

func (j *joiner) add(level int, ref Ref) error {
	if j.levels[level] = append(j.levels[level], ref); len(j.levels[level]) < fanout {
		return nil
	}
	return j.raise(level)
}

// raise turns the Refs at a level into one at the next.
func (j *joiner) raise(level int) error {
	refs := j.levels[level]
	j.levels[level] = refs[:0]
	if len(refs) == 1 {
		return j.add(level+1, refs[0])
	}
	var encoded []byte
	var size int64
	for _, ref := range refs {
		encoded, size = ref.append(encoded), size+ref.size
	}
	index, err := j.put(indexKind, encoded)
	if err != nil {
		return err
	}
	index.size = size
	return j.add(level+1, index)
}

// finish returns the Ref of all that was added, and starts again.
func (j *joiner) finish() (Ref, error) {
	for level := range j.levels {
		refs := j.levels[level]
		switch {
		case len(refs) == 0:
		case len(refs) == 1 && !slices.ContainsFunc(j.levels[level+1:], func(above []Ref) bool { return len(above) > 0 }):
			j.levels[level] = refs[:0]
			return refs[0], nil
		default:
			if err := j.raise(level); err != nil {
				return Ref{}, err
			}
		}
	}
	return Ref{}, nil
}

// A file is cut where its content says, so that an insertion changes only the pieces around it. With other
// values, files that are stored already would be stored again, and would seem changed.
const (
	polynomial  = chunker.Pol(0x3DA3358B4DC173)
	minPiece    = 32 << 10
	averageBits = 15
)

// splitter stores files.
type splitter struct {
	joiner
	chunker *chunker.Chunker
	buffer  []byte
}

// store takes the content that follows an entry.
func (s *splitter) store(in *filetree.Reader) (Ref, error) {
	if s.chunker == nil {
		s.chunker, s.buffer = chunker.New(in, polynomial), make([]byte, maxBlob)
	}
	for more := true; more; {
		if err := s.storeRun(in); err != nil {
			return Ref{}, err
		}
		var hole int64
		if hole, more = in.Hole(); hole > 0 {
			if err := s.add(0, Ref{kind: holeKind, size: hole}); err != nil {
				return Ref{}, err
			}
		}
	}
	if err := in.Err(); err != nil {
		return Ref{}, err
	}
	return s.finish()
}

func (s *splitter) storeRun(in io.Reader) error {
	s.chunker.ResetWithBoundaries(in, polynomial, minPiece, maxBlob)
	s.chunker.SetAverageBits(averageBits)
	for {
		piece, err := s.chunker.Next(s.buffer)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		ref, err := s.put(dataKind, piece.Data)
		if err == nil {
			err = s.add(0, ref)
		}
		if err != nil {
			return err
		}
	}
}

// errSkip keeps walk out of an index.
var errSkip = errors.New("skip")

// walk visits a Ref and, if it is an index, all that it names, in order.
func (b *blobs) walk(ref Ref, visit func(Ref) error) error { return b.walkFrom(ref, 0, visit) }

func (b *blobs) walkFrom(ref Ref, level int, visit func(Ref) error) error {
	if ref.size < 0 || ref.kind > indexKind || level > maxLevels {
		return damaged("a reference is malformed")
	}
	if err := visit(ref); errors.Is(err, errSkip) {
		return nil
	} else if err != nil || ref.kind != indexKind {
		return err
	}
	index, err := b.read(ref, nil)
	if err != nil {
		return err
	}
	left := ref.size
	for ; len(index) >= refSize; index = index[refSize:] {
		part := parseRef(index)
		// Each part has a size, so the number of visits is bounded by the size of the whole.
		if left -= part.size; part.size <= 0 || left < 0 {
			break
		}
		if err := b.walkFrom(part, level+1, visit); err != nil {
			return err
		}
	}
	if left != 0 || len(index) > 0 {
		return damaged("an index does not add up")
	}
	return nil
}

// has fails unless the store has every blob of a file. It reads only the indexes.
func (b *blobs) has(content Ref) error {
	return b.walk(content, func(ref Ref) (err error) {
		if ref.kind != holeKind {
			_, err = b.locate(ref.hash)
		}
		return err
	})
}

// copyContent writes a file's content to out. It checks every byte.
func (b *blobs) copyContent(out *filetree.Writer, content Ref, buffer []byte) error {
	return b.walk(content, func(ref Ref) error {
		switch ref.kind {
		case holeKind:
			return out.Hole(ref.size)
		case dataKind:
			data, err := b.read(ref, buffer)
			if err != nil {
				return err
			}
			return out.Data(data)
		case indexKind:
			return nil
		default:
			return damaged("a file's content is not a file's")
		}
	})
}
