package sandboxd

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
)

const (
	// inputTimeout is how long a write waits for a job that reads nothing.
	inputTimeout = 5 * time.Second
	// maxLine is how much of a line Linux keeps while the terminal collects whole lines. It drops the rest.
	maxLine = 4095
)

// jobInput is this side of a job's terminal or stdin.
type jobInput struct {
	file     *os.File
	terminal bool
	output   *ring
	attached atomic.Int32

	// lock keeps each write whole, and guards the fields below.
	lock semaphore
	// typedAt is how much the job had printed at the last write.
	typedAt int64
	midLine bool
	// afterEscape is set if the last request's data ended with the Escape key.
	afterEscape bool
}

func noInput(format string, args ...any) error {
	failure := failuref(0, format, args...)
	failure.NoInput = true
	return failure
}

// enter takes the lock, unless ctx ends first.
func (in *jobInput) enter(ctx context.Context) bool {
	select {
	case in.lock <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// writeLocked gives up when ctx ends, or after timeout without progress. A timeout of zero is none.
func (in *jobInput) writeLocked(ctx context.Context, data []byte, timeout time.Duration) (sent int, err error) {
	in.typedAt, _ = in.output.progress()
	for progressed := time.Now(); sent < len(data); {
		_ = in.file.SetWriteDeadline(time.Now().Add(100 * time.Millisecond)) // If it is closed, so says the write.
		n, err := in.file.Write(data[sent:])
		if sent += n; n > 0 {
			progressed, in.midLine = time.Now(), !bytes.ContainsAny(data[sent-1:sent], "\r\n\x03\x04")
		}
		switch {
		case err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
			return sent, noInput("the job's input is closed")
		case ctx.Err() != nil:
			return sent, ctx.Err()
		case timeout > 0 && time.Since(progressed) > timeout:
			return sent, noInput("the job is not reading its input: it took %d of %d bytes; send the rest later", sent, len(data))
		}
	}
	return sent, nil
}

// hasMode reports whether this is a terminal with one of the local modes, such as ECHO, set.
func (in *jobInput) hasMode(mode uint32) (set bool) {
	_ = control(in.file, func(fd int) error {
		modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		set = err == nil && modes.Lflag&mode != 0
		return err
	})
	return set
}

func hasLongLine(data []byte) bool {
	for line := range bytes.FieldsFuncSeq(data, func(r rune) bool { return r == '\r' || r == '\n' }) {
		if len(line) > maxLine {
			return true
		}
	}
	return false
}

// send writes a request's data, and ends the input if it asks for that.
func (in *jobInput) send(ctx context.Context, asked wire.JobInput) error {
	waiting, cancel := context.WithTimeout(ctx, inputTimeout)
	defer cancel()
	if !in.enter(waiting) {
		return noInput("the job has not yet read what it was sent before, and got none of this; try again later")
	}
	defer in.lock.release()
	data := []byte(asked.Data)
	if printed, _ := in.output.progress(); asked.RepliesTo > 0 {
		// A program that waits for a reply has turned echo off. An attached terminal replies by itself.
		if printed != asked.RepliesTo || in.typedAt >= printed || in.attached.Load() > 0 || in.hasMode(unix.ECHO) {
			return noInput("the program does not wait for a reply")
		}
	}
	if hasLongLine(data) && in.hasMode(unix.ICANON) {
		return failuref(syscall.E2BIG, "the job's terminal takes lines of up to %d bytes, so nothing was typed; put the text in a file, or use a job with an open stdin", maxLine)
	}
	if err := in.typeLocked(ctx, data); err != nil || !asked.End {
		return err
	}
	if !in.terminal {
		in.file.Close()
		return nil
	}
	end := "\x04"
	if in.midLine && in.hasMode(unix.ICANON) {
		end += end // The first only passes on the unfinished line.
	}
	_, err := in.writeLocked(ctx, []byte(end), inputTimeout)
	return err
}

// attachedWriter passes on what an attached client types, however long the job takes to read it.
type attachedWriter struct {
	input *jobInput
	left  context.Context // It is the client's own lifetime.
}

func (w attachedWriter) Write(p []byte) (int, error) {
	if w.input != nil && w.input.enter(w.left) {
		defer w.input.lock.release()
		_, _ = w.input.writeLocked(w.left, p, 0) // A closed input drops what is typed, and the client goes on watching.
	}
	return len(p), w.left.Err()
}

func (s *server) resizeJob(j *job, size wire.Size) {
	if size = size.Clamp(); j.input != nil && j.input.terminal && resize(j.input.file, size) == nil {
		s.jobs.setSize(j, size)
	}
}

func (s *server) writeJob(c *channel) (wire.Done, error) {
	j, asked := s.jobs.find(c.request.Job), c.request.Input
	if j == nil {
		return wire.Done{}, failuref(syscall.ENOENT, "no such job")
	}
	if j.input == nil {
		return wire.Done{}, noInput("the job takes no input")
	}
	before, _ := j.output.progress()
	if asked.Size != (wire.Size{}) {
		s.resizeJob(j, asked.Size)
	}
	if asked.Data != "" || asked.End {
		if err := j.input.send(c.left, asked); err != nil {
			return wire.Done{}, err
		}
	}
	record := s.jobs.describe(j)
	record.Printed = before
	return wire.Done{Job: record}, nil
}

func (s *server) attachJob(c *channel) (done wire.Done, err error) {
	j := s.jobs.find(c.request.Job)
	if j == nil {
		return done, failuref(syscall.ENOENT, "no such job")
	}
	if j.input != nil {
		j.input.attached.Add(1)
		defer j.input.attached.Add(-1)
	}
	if size := c.request.Input.Size; size != (wire.Size{}) {
		s.resizeJob(j, size)
	}
	attached, detach := context.WithCancel(c.left)
	defer detach()
	go func() {
		defer detach()
		_, _ = io.Copy(attachedWriter{j.input, c.left}, &inputReader{channel: c}) // It fails only when the client has left.
	}()
	go func() {
		for {
			select {
			case size := <-c.resized:
				s.resizeJob(j, size)
			case <-attached.Done():
				return
			}
		}
	}()
	done.Next, done.Skipped, err = j.sendOutput(attached, c)
	done.Job = s.jobs.describe(j)
	if errors.Is(err, context.Canceled) {
		err = c.left.Err()
	}
	return done, err
}
