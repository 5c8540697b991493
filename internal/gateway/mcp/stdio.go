package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/bom"
)

// drainTimeout is how long calls may continue after the input has ended. A user who pipes in a few messages
// needs their responses, but the commands of a client that has gone must be stopped.
const drainTimeout = 3 * time.Second

// ServeStdio serves one client, on a task's sandbox, until in ends or ctx does.
func ServeStdio(ctx context.Context, service sandbox.Service, task string, in io.Reader, out io.Writer) error {
	answers := &lockedWriter{w: out}
	messages := &messageFilter{lines: bufio.NewReaderSize(in, 64<<10), answers: answers}
	transport := drainingTransport{&sdk.IOTransport{Reader: io.NopCloser(messages), Writer: answers, MaxLineLength: -1}}
	err := newServer(service).Run(context.WithValue(ctx, callerKey{}, caller{task: task, ctx: ctx}), transport)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}

func (*lockedWriter) Close() error { return nil }

// messageFilter responds with an error to a line that is too long or is not a message, and passes on the
// others. The SDK would end the session instead.
type messageFilter struct {
	lines   *bufio.Reader
	answers io.Writer
	rest    []byte
}

func (f *messageFilter) Read(p []byte) (int, error) {
	for len(f.rest) == 0 {
		line, err := f.nextLine()
		if len(line) == 0 && err != nil {
			return 0, err
		}
		text := bytes.TrimSpace(bom.Trim(line))
		switch {
		case len(line) > httpapi.MaxJSON:
			f.refuse(text, jsonrpc.CodeInvalidRequest, fmt.Sprintf("the message is over the limit of %d MB", httpapi.MaxJSON>>20))
		case len(text) == 0:
		case !json.Valid(text):
			f.refuse(nil, jsonrpc.CodeParseError, "the line is not JSON; send one message on each line")
		case !isMessage(text):
			f.refuse(text, jsonrpc.CodeInvalidRequest, "the line is not a JSON-RPC 2.0 message")
		default:
			f.rest = append(text, '\n') //nolint:gocritic // The line is ours to extend.
		}
	}
	n := copy(p, f.rest)
	f.rest = f.rest[n:]
	return n, nil
}

// nextLine reads one line. It keeps only enough of an oversized line to show that it is too long.
func (f *messageFilter) nextLine() (line []byte, err error) {
	for {
		part, err := f.lines.ReadSlice('\n')
		if len(line) <= httpapi.MaxJSON {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func isMessage(text []byte) bool {
	batch := []json.RawMessage{text}
	if text[0] == '[' {
		batch = nil
		_ = json.Unmarshal(text, &batch) // The caller has checked that text is valid JSON.
	}
	for _, one := range batch {
		if _, err := jsonrpc.DecodeMessage(one); err != nil {
			return false
		}
	}
	return len(batch) > 0
}

// refuse answers under the message's id if it has one, so that the client does not wait for ever. MCP's schema has
// no null id.
func (f *messageFilter) refuse(text []byte, code int, reason string) {
	id := idOf(text)
	if id != "" {
		id = `"id":` + id + ","
	}
	_, _ = fmt.Fprintf(f.answers, `{"jsonrpc":"2.0",%s"error":{"code":%d,"message":%q}}`+"\n", id, code, reason)
}

var validID = regexp.MustCompile(`^(?:".*"|-?\d+)$`)

// idOf returns the JSON of a message's id, or "". The message may be cut short after that.
func idOf(text []byte) string {
	fields := json.NewDecoder(bytes.NewReader(text))
	if open, _ := fields.Token(); open != json.Delim('{') {
		return ""
	}
	for {
		var value json.RawMessage
		name, err := fields.Token()
		if err != nil || fields.Decode(&value) != nil {
			return ""
		}
		if name == "id" {
			return string(validID.Find(value))
		}
	}
}

// drainingTransport delays the end of the input until all calls have been answered, for drainTimeout at most.
type drainingTransport struct{ sdk.Transport }

func (t drainingTransport) Connect(ctx context.Context) (sdk.Connection, error) {
	conn, err := t.Transport.Connect(ctx)
	return &drainingConn{Connection: conn, answered: make(chan struct{}, 1)}, err
}

type drainingConn struct {
	sdk.Connection
	open     atomic.Int64
	answered chan struct{}
}

func (c *drainingConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := c.Connection.Read(ctx)
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
		c.open.Add(1)
	}
	if !errors.Is(err, io.EOF) {
		return message, err
	}
	for limit := time.After(drainTimeout); c.open.Load() > 0; {
		select {
		case <-c.answered:
		case <-limit:
			return nil, err
		}
	}
	return nil, err
}

func (c *drainingConn) Write(ctx context.Context, message jsonrpc.Message) error {
	err := c.Connection.Write(ctx, message)
	if _, ok := message.(*jsonrpc.Response); ok {
		c.open.Add(-1)
		select {
		case c.answered <- struct{}{}:
		default:
		}
	}
	return err
}
