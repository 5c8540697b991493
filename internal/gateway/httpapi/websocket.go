package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"hermes-supervisor/internal/sandbox"
)

const (
	// socketTimeout is how long a client may take none of the output.
	socketTimeout = 30 * time.Second
	// pingEvery keeps a proxy from closing a silent socket.
	pingEvery = 25 * time.Second
	// deliveryTimeout is how long the job has to take what a client typed just before it left.
	deliveryTimeout = 30 * time.Second
)

// AttachEvent is a text message from GET /v1/jobs/{id}/attach. The job's output comes in binary messages.
type AttachEvent struct {
	// Event is "attached" at first, "ended" at last, and "error" for a message that was refused.
	Event string `json:"event"`
	// Offset is that of the next byte of output.
	Offset  *int64       `json:"offset,omitempty"`
	Skipped int64        `json:"skipped,omitempty"`
	Job     *sandbox.Job `json:"job,omitempty"`
	Error   *Error       `json:"error,omitempty"`
}

// attachment is one WebSocket that is joined to a job.
type attachment struct {
	service sandbox.Service
	conn    *websocket.Conn
	job     sandbox.Job
	// ctx is the request's. A write that a context interrupts closes the socket, so detaching does not end this one.
	ctx   context.Context // It is the attachment's own lifetime.
	typed *io.PipeWriter
	// inputEnded is set when the client has asked to close the job's stdin.
	inputEnded atomic.Bool
}

func attachOptions(r *http.Request) (opts sandbox.AttachOptions, err error) {
	q, err := parseQuery(r, "offset", "rows", "cols", "task")
	if err != nil {
		return opts, err
	}
	var rows, cols int64
	for name, into := range map[string]*int64{"offset": &opts.Offset, "rows": &rows, "cols": &cols} {
		if *into, err = q.number(name, 0); err != nil {
			return opts, err
		}
	}
	opts.Size, err = terminalSize(rows, cols)
	return opts, err
}

func (s *Server) attachJob(w http.ResponseWriter, r *http.Request) error {
	opts, err := attachOptions(r)
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	start, err := sandbox.ReplayStart(r.Context(), s.opts.Service, id, opts.Offset)
	if err != nil {
		return err
	}
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return invalid("this route is a WebSocket; without one, use the job's routes input, screen and output")
	}
	// Accept writes the error response itself.
	if conn, err := websocket.Accept(w, r, nil); err == nil {
		defer func() { _ = conn.CloseNow() }()
		conn.SetReadLimit(sandbox.MaxInput)
		a := &attachment{service: s.opts.Service, conn: conn, job: start.Job, ctx: r.Context()}
		a.send(AttachEvent{Event: "attached", Offset: &start.Next, Skipped: start.Skipped, Job: &start.Job})
		opts.Offset = start.Next
		a.finish(a.serve(opts))
	}
	return nil
}

func (a *attachment) serve(opts sandbox.AttachOptions) (sandbox.Output, error) {
	ctx, detach := context.WithCancel(a.ctx)
	defer detach()
	var stdin *io.PipeReader
	stdin, a.typed = io.Pipe()
	defer stdin.Close()
	go func() {
		a.receive()
		a.typed.Close()
		time.AfterFunc(deliveryTimeout, detach)
	}()
	go func() {
		defer detach()
		a.keepAlive(ctx)
	}()
	output, err := a.service.AttachJob(ctx, a.job.ID, opts, sandbox.Streams{Stdin: stdin, Stdout: a})
	if err != nil || !a.inputEnded.Load() {
		return output, err
	}
	// All that was typed has arrived, so stdin can be closed. It may be closed already.
	if _, err := a.service.WriteJob(ctx, a.job.ID, sandbox.Input{EOF: true}); err != nil && sandbox.CodeOf(err) != sandbox.CodeNoInput {
		return output, err
	}
	return a.service.JobOutput(ctx, a.job.ID, sandbox.OutputOptions{Offset: output.Next, Follow: true}, a)
}

func (a *attachment) finish(output sandbox.Output, err error) {
	status := websocket.StatusNormalClosure
	if err == nil {
		a.send(AttachEvent{Event: "ended", Offset: &output.Next, Skipped: output.Skipped, Job: &output.Job})
	} else {
		a.refuse(err)
		if status = websocket.StatusInternalError; sandbox.CodeOf(err) == sandbox.CodeClosed {
			status = websocket.StatusServiceRestart
		}
	}
	_ = a.conn.Close(status, "") // The client may have left.
}

// Write sends the job's output, and drops it once the client has left. An error would end the attachment before the
// job has all that the client typed; receive ends it after that.
func (a *attachment) Write(p []byte) (int, error) {
	ctx, cancel := context.WithTimeout(a.ctx, socketTimeout)
	defer cancel()
	// Many clients refuse a larger message unless they are told otherwise.
	for part := range slices.Chunk(p, 32<<10) {
		if a.conn.Write(ctx, websocket.MessageBinary, part) != nil {
			break
		}
	}
	return len(p), nil
}

func (a *attachment) send(event AttachEvent) {
	ctx, cancel := context.WithTimeout(a.ctx, socketTimeout)
	defer cancel()
	_ = wsjson.Write(ctx, a.conn, event) // A failure closes the socket, which receive sees.
}

func (a *attachment) refuse(err error) {
	a.send(AttachEvent{Event: "error", Error: new(errorBody(err))})
}

// keepAlive returns when a ping cannot be sent. It expects no answer, which would not be read while
// receive waits for the job.
func (a *attachment) keepAlive(ctx context.Context) {
	for tick := time.Tick(pingEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		pinging, cancel := context.WithTimeout(a.ctx, socketTimeout)
		err := a.conn.Ping(pinging)
		cancel()
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return
		}
	}
}

// receive serves the client's messages until it leaves. Any but a JSON object in a text message is typed as it is.
func (a *attachment) receive() {
	for {
		kind, message, err := a.conn.Read(a.ctx)
		if err != nil {
			return
		}
		if kind == websocket.MessageText && bytes.HasPrefix(message, []byte("{")) && json.Valid(message) {
			err = a.control(message)
		} else {
			err = a.typeText(string(message))
		}
		if err != nil {
			a.refuse(err)
		}
	}
}

func (a *attachment) typeText(text string) error {
	if _, err := io.WriteString(a.typed, text); err != nil {
		return sandbox.Errorf(sandbox.CodeNoInput, "the job's input is closed")
	}
	return nil
}

// control carries out an InputRequest. What it types goes the way of all other typing, to keep the order.
func (a *attachment) control(message []byte) error {
	req, err := decodeJSON[InputRequest](message, inputExample)
	if err != nil {
		return err
	}
	in, err := req.input()
	if err != nil {
		return err
	}
	strokes, err := sandbox.Keystrokes(a.ctx, a.service, a.job, in)
	if err == nil && in.Size != (sandbox.Size{}) {
		_, err = a.service.WriteJob(a.ctx, a.job.ID, sandbox.Input{Size: in.Size})
	}
	if err != nil || in.OnlyResizes() {
		return err
	}
	for i, text := range strokes {
		if i > 0 {
			time.Sleep(sandbox.EscapeDelay)
		}
		if err := a.typeText(text); err != nil {
			return err
		}
	}
	switch {
	case !in.Ends(a.job):
		return nil
	case a.job.TTY:
		return a.typeText("\x04")
	}
	a.inputEnded.Store(true)
	return a.typed.Close()
}
