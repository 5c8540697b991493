package filetree

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Action is the byte before each entry of a stream.
type Action byte

// The actions.
const (
	// Put describes a path. A File's content follows it.
	Put Action = '+'
	// Keep describes a File whose content the receiver has.
	Keep Action = '='
	// Enter describes a Folder that is only on the way to others: it is made if it is missing.
	Enter Action = '>'
	// Remove takes a path away. The removal of a folder's entries follows that of the folder.
	Remove Action = '-'
	// end closes a stream, so that one which breaks off is never taken for whole.
	end Action = '.'
)

const bufferSize = 128 << 10

// Writer writes a stream. After an error every call fails.
type Writer struct{ out *bufio.Writer }

// NewWriter starts a stream.
func NewWriter(w io.Writer) *Writer { return &Writer{bufio.NewWriterSize(w, bufferSize)} }

// Entry writes an entry. After Put of a File, call Data and Hole for its content, and then EndContent.
func (w *Writer) Entry(action Action, e Entry) error {
	_, err := w.out.Write(e.Append(append(w.out.AvailableBuffer(), byte(action))))
	return err
}

// A file's content is a series of lengths: n bytes follow a positive one, a negative one stands for
// that many zeros, and zero ends the file.
func (w *Writer) length(n int64) error {
	_, err := w.out.Write(binary.AppendVarint(w.out.AvailableBuffer(), n))
	return err
}

// Data adds bytes to a file.
func (w *Writer) Data(p []byte) error {
	if len(p) == 0 {
		return nil
	}
	_ = w.length(int64(len(p))) // The next write returns its error.
	_, err := w.out.Write(p)
	return err
}

// Hole adds zeros to a file.
func (w *Writer) Hole(size int64) error {
	if size == 0 {
		return nil
	}
	return w.length(-size)
}

// EndContent ends a file.
func (w *Writer) EndContent() error { return w.length(0) }

// Close marks the stream as whole.
func (w *Writer) Close() error {
	_ = w.out.WriteByte(byte(end)) // Flush returns its error.
	return w.out.Flush()
}

// Reader reads a stream from a sender that is not trusted.
type Reader struct {
	in *bufio.Reader
	// room is how much of the current file's stated size is left, and data how much of the current run of bytes.
	room, data int64
	// hole is a run of zeros that has been read and not yet returned.
	hole      int64
	inContent bool
	err       error
}

// NewReader reads a stream from r.
func NewReader(r io.Reader) *Reader { return &Reader{in: bufio.NewReaderSize(r, bufferSize)} }

// Next returns the next entry, after skipping what is left of a file's content. It gives io.EOF at the
// end of a whole stream.
func (r *Reader) Next() (Action, Entry, error) {
	for more := r.inContent; more; _, more = r.Hole() {
		_, _ = io.Copy(io.Discard, r) // The error is kept.
	}
	if r.err != nil {
		return 0, Entry{}, r.err
	}
	b, err := r.in.ReadByte()
	action := Action(b)
	switch {
	case err != nil:
		return 0, Entry{}, cutShort(err)
	case action == end:
		if _, err := r.in.ReadByte(); err != nil {
			return 0, Entry{}, err
		}
		return 0, Entry{}, fmt.Errorf("%w: it goes on after its end", ErrMalformed)
	case action != Put && action != Keep && action != Enter && action != Remove:
		return 0, Entry{}, fmt.Errorf("%w: unknown action %d", ErrMalformed, b)
	}
	e, err := Read(r.in)
	r.inContent, r.room = err == nil && action == Put && e.Kind == File, e.Size
	return action, e, cutShort(err)
}

// Read reads the current file up to its next hole or its end, and then gives io.EOF.
func (r *Reader) Read(p []byte) (int, error) {
	if r.data == 0 && r.hole == 0 {
		r.advance()
	}
	switch {
	case r.err != nil:
		return 0, r.err
	case r.data == 0:
		return 0, io.EOF
	}
	n, err := r.in.Read(p[:min(int64(len(p)), r.data)])
	r.data -= int64(n)
	r.fail(err)
	return n, r.err
}

// Hole is called after Read has given io.EOF. It returns the zeros that come next, and whether more follows them.
func (r *Reader) Hole() (size int64, more bool) {
	for r.inContent && r.data == 0 && r.err == nil {
		r.advance()
	}
	size, r.hole = r.hole, 0
	return size, r.inContent && r.err == nil
}

// Err is the failure, if any, to read the current file.
func (r *Reader) Err() error { return r.err }

func (r *Reader) advance() {
	if !r.inContent || r.err != nil {
		return
	}
	n, err := binary.ReadVarint(r.in)
	switch {
	case err != nil:
		r.fail(err)
	case n > r.room || n < -r.room:
		r.fail(fmt.Errorf("%w: a file is longer than its size", ErrMalformed))
	case n < 0:
		r.hole, r.room = r.hole-n, r.room+n
	default:
		r.data, r.room, r.inContent = n, r.room-n, n > 0
	}
}

// fail keeps a stream that breaks off from looking like the end of a file to io.ReadFull.
func (r *Reader) fail(err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: it ends inside a file", ErrMalformed)
	}
	r.err = err
}
