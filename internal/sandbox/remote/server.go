package remote

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/ops"
	"hermes-supervisor/internal/sandbox/remote/frame"
)

const (
	// callTimeout is how long a client has, after the upgrade, to say what it wants.
	callTimeout = 30 * time.Second
	// bulkChunk is the size of a full pipe.
	bulkChunk = 64 << 10
)

// Serve upgrades the connection and serves one call. The error says that it could not upgrade.
func Serve(w http.ResponseWriter, r *http.Request, service sandbox.Service) error {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	l := frame.NewConn(conn, buffered.Reader)
	l.WidenSendBuffer()
	if c, ok := accept(l); ok {
		serveCall(audit.Claim(r.Context(), c.Via), l, c, service)
	}
	return nil
}

func accept(l *frame.Conn) (c ops.Call, ok bool) {
	_ = l.Socket.SetDeadline(time.Now().Add(callTimeout))
	if _, err := io.WriteString(l.Socket, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+frame.Protocol+"\r\n\r\n"); err != nil {
		return c, false
	}
	k, payload, err := l.Receive()
	if err != nil || k != frame.Call || json.Unmarshal(payload, &c) != nil {
		_ = sendJSON(l, frame.Answer, ops.Answer{Error: &sandbox.Error{Code: sandbox.CodeInvalid, Message: "the gateway cannot read the call: it is malformed or too large"}})
		return c, false
	}
	// From here on a client may be as slow as its own reader, such as a pager.
	return c, l.Socket.SetDeadline(time.Time{}) == nil
}

func serveCall(ctx context.Context, l *frame.Conn, c ops.Call, service sandbox.Service) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = l.Socket.SetWriteDeadline(time.Now().Add(frame.LingerTimeout)) })()

	in := &input{link: l, ctx: ctx, chunks: make(chan []byte, frame.InputWindow), spare: make(chan []byte, frame.InputWindow)}
	resize := make(chan sandbox.Size, 1)
	go func() {
		defer cancel()
		listen(l, in, resize)
	}()
	streams := sandbox.Streams{
		Stdout:   output{l, frame.Stdout},
		Stderr:   output{l, frame.Stderr},
		Resize:   resize,
		Notice:   func(line string) { _ = l.Send(frame.Notice, []byte(line)) },
		Progress: func(line string) { _ = l.Send(frame.Progress, []byte(line)) },
	}
	if c.Input {
		streams.Stdin = in
	}
	a, err := ops.Answer{}, c.Permit(ctx)
	if err == nil {
		a, err = ops.Dispatch(ctx, service, c, streams)
	}
	if err != nil {
		a.Error = &sandbox.Error{Code: sandbox.CodeOf(err), Message: err.Error()}
	}
	_ = sendJSON(l, frame.Answer, a) // A client that does not get it knows that by itself.
}

// listen returns when the client leaves or breaks the protocol. It blocks on nothing else.
func listen(l *frame.Conn, in *input, resize chan sandbox.Size) {
	for {
		k, payload, err := l.Receive()
		var size sandbox.Size
		switch {
		case err != nil:
			return
		case k == frame.Input && len(payload) <= frame.ChunkSize && len(in.chunks) < cap(in.chunks):
			in.chunks <- payload
			select {
			case spare := <-in.spare:
				l.Keep(spare)
			default:
				l.Keep(nil)
			}
		case k == frame.Resize && json.Unmarshal(payload, &size) == nil:
			select {
			case <-resize: // Only the newest size matters.
			default:
			}
			resize <- size
		default:
			return
		}
	}
}

// input reads the client's input. It asks for one chunk ahead, and for more once the input proves to be bulk.
type input struct {
	link *frame.Conn
	ctx  context.Context
	// chunks has what has arrived, and spare the buffers that have been read.
	chunks, spare chan []byte
	chunk, rest   []byte
	// asked counts the chunks that were asked for and not yet taken.
	asked int
	// bulk stays set, so that each chunk taken is asked for again: an older client drops all but one request.
	bulk, ended bool
}

func (in *input) Read(p []byte) (int, error) {
	if len(in.rest) == 0 && !in.ended {
		select {
		case in.spare <- in.chunk:
		default:
		}
		in.chunk = nil
		in.ask()
		select {
		case in.chunk = <-in.chunks:
		case <-in.ctx.Done():
			return 0, in.ctx.Err()
		}
		in.rest, in.ended, in.asked = in.chunk, len(in.chunk) == 0, in.asked-1
		if in.bulk = in.bulk || len(in.chunk) >= bulkChunk; !in.ended {
			in.ask()
		}
	}
	if in.ended {
		return 0, io.EOF
	}
	n := copy(p, in.rest)
	in.rest = in.rest[n:]
	return n, nil
}

// ask ignores a failure: on a broken connection listen ends the context.
func (in *input) ask() {
	ahead := 1
	if in.bulk {
		ahead = frame.InputWindow
	}
	for ; in.asked < ahead; in.asked++ {
		_ = in.link.Send(frame.Want, nil)
	}
}

type output struct {
	link *frame.Conn
	kind frame.Kind
}

// SetWriteDeadline lets a server that stops give up on a client that does not read.
func (o output) SetWriteDeadline(t time.Time) error { return o.link.Socket.SetWriteDeadline(t) }

func (o output) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); sent += frame.ChunkSize {
		if err := o.link.Send(o.kind, p[sent:min(len(p), sent+frame.ChunkSize)]); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}
