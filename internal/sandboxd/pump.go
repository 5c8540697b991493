package sandboxd

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/pipesize"
)

// outputGrace is how long output may still come after the shell has exited, as it does from the
// tee in `make > >(tee log)`. It costs nothing unless a process still holds the pipe.
const outputGrace = 50 * time.Millisecond

// pump passes on one output stream of a command.
type pump struct {
	source *os.File
	// done is closed when nothing more will be passed on.
	done chan struct{}
}

// startPump passes source to emit until it ends or finish is called. What a process that was left
// running prints after that is read and dropped, so that it neither blocks nor dies of SIGPIPE.
func startPump(source *os.File, emit func(chunk *wire.Chunk, n int) error) *pump {
	p := &pump{source: source, done: make(chan struct{})}
	go func() {
		defer source.Close()
		ended := p.pass(emit)
		close(p.done)
		for !ended {
			_ = source.SetReadDeadline(time.Time{})
			_, err := io.Copy(io.Discard, source)
			ended = !errors.Is(err, os.ErrDeadlineExceeded)
		}
	}()
	return p
}

func (p *pump) pass(emit func(*wire.Chunk, int) error) (ended bool) {
	chunk := wire.NewChunk()
	defer chunk.Release()
	source := pipesize.Of(p.source)
	for {
		n, err := source.Read(chunk.Payload())
		if errors.Is(err, os.ErrDeadlineExceeded) {
			p.passWaiting(chunk, emit)
			return false
		}
		if err != nil {
			return true
		}
		if emit(chunk, n) != nil {
			return false
		}
	}
}

// passWaiting passes on what is in the pipe now, however slow the client, and no more.
func (p *pump) passWaiting(chunk *wire.Chunk, emit func(*wire.Chunk, int) error) {
	_ = control(p.source, func(fd int) error {
		waiting, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
		// A terminal holds more than it admits to.
		if _, notTerminal := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); notTerminal == nil {
			waiting = wire.MaxPayload
		}
		for err == nil && waiting > 0 {
			var n int
			if n, err = unix.Read(fd, chunk.Payload()); n <= 0 {
				break
			}
			waiting -= n
			err = emit(chunk, n)
		}
		return err
	})
}

// finish returns when all that the pumps' command printed has been passed on.
func finish(pumps ...*pump) {
	for _, p := range pumps {
		_ = p.source.SetReadDeadline(time.Now().Add(outputGrace)) // It fails if the pump is done.
	}
	for _, p := range pumps {
		<-p.done
	}
}
