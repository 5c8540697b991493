package sandboxd

import (
	"errors"
	"io"

	"hermes-supervisor/internal/sandbox/wire"
)

// inputReader reads what the client sends. It gives io.EOF only if the client has sent it all.
type inputReader struct {
	channel *channel
	// rest is the end of frame that has not been read.
	frame, rest []byte
	// framesEnded is set once all Input frames have been read.
	framesEnded bool
}

// fill waits until there is a frame to read, or there are no more.
func (r *inputReader) fill() error {
	for len(r.rest) == 0 && !r.framesEnded {
		select {
		case r.channel.spent <- r.frame:
		default:
		}
		r.frame = nil
		var open bool
		select {
		case <-r.channel.left.Done():
			return r.channel.left.Err()
		case r.frame, open = <-r.channel.input:
		}
		if r.rest, r.framesEnded = r.frame, !open; open {
			if err := r.channel.out.Signal(wire.KindInputTaken); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitEnd is for the end of the bytes, which a bypass also reaches when its client dies.
func (r *inputReader) awaitEnd() error {
	select {
	case <-r.channel.inputEnded:
		return nil
	case <-r.channel.left.Done():
		return r.channel.left.Err()
	}
}

func (r *inputReader) Read(p []byte) (int, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	if !r.framesEnded {
		n := copy(p, r.rest)
		r.rest = r.rest[n:]
		return n, nil
	}
	if r.channel.bypass != nil {
		if n, err := r.channel.bypass.Read(p); !errors.Is(err, io.EOF) {
			return n, err
		}
	}
	if err := r.awaitEnd(); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

// WriteTo passes each frame on whole, where io.Copy would copy it in small parts, and lets the kernel move a bypass's bytes.
func (r *inputReader) WriteTo(w io.Writer) (written int64, err error) {
	for err = r.fill(); err == nil && !r.framesEnded; err = r.fill() {
		n, err := w.Write(r.rest)
		if r.rest, written = r.rest[n:], written+int64(n); err != nil {
			return written, err
		}
	}
	if err == nil && r.channel.bypass != nil {
		var n int64
		n, err = io.Copy(w, r.channel.bypass)
		written += n
	}
	if err != nil {
		return written, err
	}
	return written, r.awaitEnd()
}
