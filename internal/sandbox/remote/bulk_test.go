package remote_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote/frame"
	"hermes-supervisor/internal/sys/pipesize"
	"hermes-supervisor/internal/testutil/check"
)

// countedPipe counts the bytes that were spliced.
type countedPipe struct {
	*pipesize.File
	spliced atomic.Int64
	// most bounds each SpliceTo, as a socket that is nearly full does.
	most int
}

func (c *countedPipe) Splice(from uintptr, n int) (int, error) {
	moved, err := c.File.Splice(from, n)
	c.spliced.Add(int64(moved))
	return moved, err
}

func newPipe(t *testing.T, flags int) (r, w *os.File) {
	var ends [2]int
	check.Must(t, syscall.Pipe2(ends[:], flags|syscall.O_CLOEXEC))
	r, w = os.NewFile(uintptr(ends[0]), "r"), os.NewFile(uintptr(ends[1]), "w")
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func TestBulkOutputIsExactWhereverItGoes(t *testing.T) {
	f := served(t)
	data := make([]byte, 12<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	_, err := f.WriteFile(t.Context(), sandbox.Path{Path: "data"}, bytes.NewReader(data))
	check.Must(t, err)
	readInto := func(to *os.File) (spliced bool) {
		out := &countedPipe{File: pipesize.Of(to)}
		check.Must(t, errors.Join(f.ReadFile(t.Context(), sandbox.Path{Path: "data"}, out), to.Close()))
		return out.spliced.Load() > 0
	}
	for _, flags := range []int{0, syscall.O_NONBLOCK} {
		r, w := newPipe(t, flags)
		got := make(chan []byte, 1)
		go func() { all, _ := io.ReadAll(r); got <- all }()
		check.Equal(t, readInto(w), true)
		check.Equal(t, bytes.Equal(<-got, data), true)
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	check.Must(t, err)
	check.Equal(t, readInto(file), false)
	got, err := os.ReadFile(file.Name())
	check.Must(t, err)
	check.Equal(t, bytes.Equal(got, data), true)
}

func TestAPipeThatClosesDuringBulkOutputEndsTheCommand(t *testing.T) {
	f := served(t)
	r, w := newPipe(t, 0)
	ended := f.start(t.Context(), "cat /dev/zero & "+apitest.Lingers, sandbox.Streams{Stdout: pipesize.Of(w)})
	awaitGone := apitest.AwaitLingering(t, f.Workspace())
	_, err := io.CopyN(io.Discard, r, 8<<20)
	check.Must(t, errors.Join(err, r.Close()))
	check.Equal(t, errors.Is(<-ended, syscall.EPIPE), true)
	awaitGone()
}

func TestInputThatWasNotAskedForEndsTheCall(t *testing.T) {
	f := served(t)
	for _, flood := range []struct{ frames, size int }{{1, frame.ChunkSize + 1}, {200, frame.ChunkSize}} {
		conn, err := frame.Connect(t.Context(), f.socket)
		check.Must(t, err)
		sent, ended := make(chan struct{}), make(chan struct{})
		go func() {
			defer close(ended)
			_, _ = conn.Exec(t.Context(), frame.Command{Line: apitest.Lingers}, frame.Streams{Sent: func(context.Context) { close(sent) }})
		}()
		<-sent
		awaitGone := apitest.AwaitLingering(t, f.Workspace())
		for n := 0; n < flood.frames && err == nil; n++ {
			err = conn.Send(frame.Input, make([]byte, flood.size))
		}
		awaitGone()
		<-ended
	}
}

func TestAClientThatDropsRequestsForInputIsAskedAgain(t *testing.T) {
	f := served(t)
	conn, err := frame.Connect(t.Context(), f.socket)
	check.Must(t, err)
	defer conn.Socket.Close()
	check.Must(t, conn.Socket.SetDeadline(time.Now().Add(time.Minute)))
	check.Must(t, conn.Send(frame.Call, []byte(`{"op": "write_file", "path": "Zg==", "input": true}`)))
	for _, step := range []struct{ wants, size int }{{1, frame.ChunkSize}, {frame.InputWindow, 1}, {1, 1}, {1, 0}} {
		for step.wants > 0 {
			kind, _, err := conn.Receive()
			if check.Must(t, err); kind == frame.Want {
				step.wants--
			}
		}
		check.Must(t, conn.Send(frame.Input, make([]byte, step.size)))
	}
	_, answer, err := conn.Receive()
	check.Must(t, err)
	check.Contains(t, string(answer), fmt.Sprint(`"size":`, frame.ChunkSize+2))
}

func (c *countedPipe) SpliceTo(to uintptr, n int) (int, error) {
	moved, err := c.File.SpliceTo(to, min(n, c.most))
	c.spliced.Add(int64(moved))
	return moved, err
}

func TestBulkInputIsExactHoweverMuchIsSpliced(t *testing.T) {
	f := served(t)
	data := make([]byte, 6<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, most := range []int{0, 1000, frame.ChunkSize} {
		r, w := newPipe(t, 0)
		_, err := w.Write(data[:60<<10]) // So that the first frame is large enough.
		check.Must(t, err)
		go func() { _, _ = w.Write(data[60<<10:]); w.Close() }()
		in := &countedPipe{File: pipesize.Of(r), most: most}
		_, err = f.WriteFile(t.Context(), sandbox.Path{Path: "data"}, in)
		check.Must(t, err)
		check.Equal(t, in.spliced.Load() > 0, most > 0)
		got, err := os.ReadFile(f.Workspace() + "/data")
		check.Must(t, err)
		check.Equal(t, bytes.Equal(got, data), true)
	}
}
