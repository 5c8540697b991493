// Package apitest calls a gateway's HTTP API from tests, as a plain HTTP client does.
package apitest

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

// Client calls one listener. The methods that take a testing.TB fail the test when they get no response.
type Client struct {
	Network, Address string
	// Header is sent with each request.
	Header http.Header
	HTTP   *http.Client
}

// New returns a client for a unix or tcp address, whose connections are closed with the test.
func New(t testing.TB, network, address string) Client {
	transport := &http.Transport{MaxIdleConnsPerHost: 128, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	t.Cleanup(transport.CloseIdleConnections)
	return Client{Network: network, Address: address, Header: http.Header{}, HTTP: &http.Client{Transport: transport}}
}

// With returns a client that also sends this header.
func (c Client) With(name, value string) Client {
	c.Header = c.Header.Clone()
	c.Header.Set(name, value)
	return c
}

// Send makes a request, given as "METHOD /path", and leaves the answer's body open.
func (c Client) Send(ctx context.Context, request string, body io.Reader) (*http.Response, error) {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(ctx, method, "http://gateway"+path, body)
	if err != nil {
		return nil, err
	}
	req.Header = c.Header.Clone()
	return c.HTTP.Do(req)
}

// Answer is a whole response. If the request failed, Status is 0 and Body holds the error.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Do makes a request and reads the answer. Any goroutine may call it.
func (c Client) Do(ctx context.Context, request, body string) Answer {
	return read(c.Send(ctx, request, strings.NewReader(body)))
}

func read(resp *http.Response, err error) Answer {
	if err != nil {
		return Answer{Body: err.Error()}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return Answer{Body: err.Error()}
	}
	return Answer{Status: resp.StatusCode, Header: resp.Header, Body: string(body)}
}

// Post sends a command. Any goroutine may call it.
func (c Client) Post(ctx context.Context, req httpapi.ExecRequest) Answer {
	return c.Do(ctx, "POST /v1/exec", encode(req))
}

func encode(req httpapi.ExecRequest) string {
	body, _ := json.Marshal(req) // Its fields all encode.
	return string(body)
}

// Start sends a command, and returns the channel on which its answer will come.
func (c Client) Start(ctx context.Context, line string) <-chan Answer {
	answer := make(chan Answer, 1)
	go func() { answer <- c.Post(ctx, httpapi.ExecRequest{Command: line}) }()
	return answer
}

// Exec requires a result.
func (c Client) Exec(t testing.TB, req httpapi.ExecRequest) httpapi.ExecResult {
	t.Helper()
	return JSON[httpapi.ExecResult](t, c.Post(t.Context(), req))
}

// Sh requires a command line to succeed, and returns its output, trimmed.
func (c Client) Sh(t testing.TB, line string) string {
	t.Helper()
	result := c.Exec(t, httpapi.ExecRequest{Command: line})
	if result.ExitCode != 0 {
		t.Fatalf("%.200s: %+v", line, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// Get requires a 200, and decodes it.
func Get[T any](t testing.TB, c Client, path string) T {
	t.Helper()
	return JSON[T](t, c.Do(t.Context(), "GET "+path, ""))
}

// JSON requires a 200, and decodes it.
func JSON[T any](t testing.TB, a Answer) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(a.Is(t, http.StatusOK)), &value); err != nil {
		t.Fatalf("%v in %.500s", err, a.Body)
	}
	return value
}

// Is requires a status, and returns the body.
func (a Answer) Is(t testing.TB, status int) string {
	t.Helper()
	if a.Status != status {
		t.Fatalf("got status %d, want %d: %.500s", a.Status, status, a.Body)
	}
	return a.Body
}

// Refuses requires an error with this status and code, whose message has each of the words.
func (a Answer) Refuses(t testing.TB, status int, code sandbox.Code, words ...string) {
	t.Helper()
	var refusal httpapi.Error
	if err := json.Unmarshal([]byte(a.Is(t, status)), &refusal); err != nil || refusal.Code != code || refusal.Message == "" {
		t.Fatalf("got %.500s, want the code %s and a message", a.Body, code)
	}
	check.Contains(t, refusal.Message, words...)
}

// Event is a server-sent event, with the fields of any of the API's kinds.
type Event struct {
	Name string
	httpapi.Chunk
	httpapi.Ending
	httpapi.Error
}

// Stream runs a command for its events. Leaving the loop closes the connection.
func (c Client) Stream(t testing.TB, req httpapi.ExecRequest) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		resp, err := c.With("Accept", "text/event-stream").Send(t.Context(), "POST /v1/exec", strings.NewReader(encode(req)))
		check.Must(t, err)
		defer resp.Body.Close()
		if resp.Header.Get("Content-Type") != "text/event-stream" {
			t.Fatalf("not a stream: %+v", read(resp, nil))
		}
		var name string
		lines := bufio.NewScanner(resp.Body)
		for lines.Scan() {
			switch field, value, _ := strings.Cut(lines.Text(), ": "); field {
			case "event":
				name = value
			case "data":
				event := Event{Name: name}
				check.Must(t, json.Unmarshal([]byte(value), &event))
				if !yield(event) {
					return
				}
			}
		}
		check.Must(t, lines.Err())
	}
}

// Raw opens a connection and writes the start of a request on it. It is closed with the test.
func (c Client) Raw(t testing.TB, start string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), c.Network, c.Address)
	check.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check.Must(t, conn.SetDeadline(time.Now().Add(check.Timeout)))
	_, err = io.WriteString(conn, start)
	check.Must(t, err)
	return conn
}

// Receive reads the answer on a connection from Raw.
func Receive(conn net.Conn) Answer {
	return read(http.ReadResponse(bufio.NewReader(conn), nil))
}
