package plaintext

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"
)

// sniffBytes is how much of a file's start must be free of NUL for it to count as text.
const sniffBytes = 8 << 10

// ErrBinary is a Decoder's error for a file that is not text. Nothing has been passed on.
var ErrBinary = errors.New("not text")

// Decoder is a writer that takes a file's bytes and passes on UTF-8, with no byte order mark. It leaves line
// ends, and the invalid bytes of a UTF-8 file, as they are.
type Decoder struct {
	out      io.Writer
	started  bool
	encoding Encoding
	// held is the file's start until there is enough to judge it, and then the bytes of an incomplete character.
	held, decoded []byte
}

// NewDecoder returns a Decoder that writes to out.
func NewDecoder(out io.Writer) *Decoder { return &Decoder{out: out} }

// Reset prepares for another file.
func (d *Decoder) Reset() { d.started, d.held = false, d.held[:0] }

func (d *Decoder) Write(p []byte) (int, error) {
	if err := d.take(p, false); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Flush must be called at the end of the file.
func (d *Decoder) Flush() error { return d.take(nil, true) }

func (d *Decoder) take(p []byte, last bool) error {
	if len(d.held) > 0 {
		p = append(d.held, p...)
		d.held = p[:0]
	}
	if !d.started {
		if len(p) < sniffBytes && !last {
			d.held = append(d.held, p...)
			return nil
		}
		encoding, mark := Detect(p)
		if encoding.hasNUL(p[:min(len(p), sniffBytes)]) {
			return ErrBinary
		}
		d.started, d.encoding, p = true, encoding, p[mark:]
	}
	if d.encoding.order != nil {
		d.decoded = d.decoded[:0]
		for len(p) >= 4 || last && len(p) > 0 {
			r, size := d.encoding.Decode(p)
			d.decoded, p = utf8.AppendRune(d.decoded, r), p[size:]
		}
		d.held, p = append(d.held, p...), d.decoded
	}
	_, err := d.out.Write(p)
	return err
}

func (e Encoding) hasNUL(raw []byte) bool {
	if e.order == nil {
		return bytes.IndexByte(raw, 0) >= 0
	}
	for ; len(raw) >= 2; raw = raw[2:] {
		if e.order.Uint16(raw) == 0 {
			return true
		}
	}
	return false
}
