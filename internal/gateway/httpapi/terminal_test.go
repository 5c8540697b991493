package httpapi_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/gateway/httpapi/apitest"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func (f fixture) startJob(t *testing.T, req httpapi.ExecRequest) (path string) {
	return "/v1/jobs/" + f.Exec(t, req).Job.ID
}

func TestInputScreenAndWait(t *testing.T) {
	f := start(t)
	job := f.startJob(t, httpapi.ExecRequest{Command: `stty size; read -r a; echo "$a $(stty size)"; exit 4`, TTY: true, Rows: 10, Cols: 40})
	check.Eventually(t, "the size", func() bool {
		return apitest.Get[sandbox.Screen](t, f.Client, job+"/screen").Cursor == sandbox.Position{Row: 2, Col: 1}
	})
	check.Equal(t, apitest.Get[sandbox.Job](t, f.Client, job+"?wait=0.05").State, sandbox.JobRunning)
	for body, words := range map[string]string{
		`{}`: "nothing to type", `{"txt": "a"}`: `"text"`, `{"keys": ["Entr"]}`: "Enter", `{"keys": 1}`: "keys", `{"rows": 9}`: "cols", `{"rows": 1.5}`: "whole", `a`: `{"text"`,
	} {
		f.Do(t.Context(), "POST "+job+"/input", body).Refuses(t, 400, sandbox.CodeInvalid, words)
	}
	f.Do(t.Context(), "GET "+job+"?wait=soon", "").Refuses(t, 400, sandbox.CodeInvalid, "seconds")
	f.Do(t.Context(), "GET "+job+"/attach", "").Refuses(t, 400, sandbox.CodeInvalid, "WebSocket")

	before := apitest.JSON[sandbox.Job](t, f.Do(t.Context(), "POST "+job+"/input", `{"text": "h", "keys": "i Enter", "rows": 20, "cols": 50}`))
	check.Equal(t, before.OutputBytes, int64(len("10 40\r\n")))
	check.Equal(t, *apitest.Get[sandbox.Job](t, f.Client, job+"?wait=120").ExitCode, 4)
	check.Equal(t, apitest.Get[sandbox.Screen](t, f.Client, job+"/screen").Text, "10 40\nhi\nhi 20 50")

	plain := f.startJob(t, httpapi.ExecRequest{Command: "sleep 1000", Background: true})
	f.Do(t.Context(), "POST "+plain+"/input", `{"text": "a"}`).Refuses(t, 409, sandbox.CodeNoInput, "stdin_open")
	f.Do(t.Context(), "GET "+plain+"/attach", "").Refuses(t, 409, sandbox.CodeNoInput)
	f.Do(t.Context(), "GET "+plain+"/screen", "").Refuses(t, 409, sandbox.CodeNoTerminal)
	f.Do(t.Context(), "GET /v1/jobs/none?wait=30", "").Refuses(t, 404, sandbox.CodeNotFound)
}

// socket is a client of GET /v1/jobs/{id}/attach.
type socket struct {
	*websocket.Conn
	t      *testing.T
	output string
}

func (f fixture) attach(t *testing.T, path string) *socket {
	conn, resp, err := websocket.Dial(t.Context(), "ws://gateway"+path, &websocket.DialOptions{HTTPClient: f.HTTP})
	check.Must(t, err)
	check.Equal(t, resp.StatusCode, http.StatusSwitchingProtocols)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return &socket{Conn: conn, t: t}
}

func (s *socket) send(kind websocket.MessageType, text string) {
	check.Must(s.t, s.Write(s.t.Context(), kind, []byte(text)))
}

// until reads up to the event with this name, or until the output has this text.
func (s *socket) until(text string) (event httpapi.AttachEvent) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), check.Timeout)
	defer cancel()
	for event.Event != text && !strings.Contains(s.output, text) {
		kind, message, err := s.Read(ctx)
		check.Must(s.t, err)
		if event = (httpapi.AttachEvent{}); kind == websocket.MessageText {
			check.Must(s.t, json.Unmarshal(message, &event))
		} else {
			s.output += string(message)
		}
	}
	return event
}

func TestAttachTypesResizesAndRejoinsAtAnOffset(t *testing.T) {
	f := start(t)
	job := f.startJob(t, httpapi.ExecRequest{Command: `while read -r a; do echo "<$a $(stty size)>"; done; exit 5`, TTY: true})
	first := f.attach(t, job+"/attach?rows=30&cols=90")
	check.Equal(t, *first.until("attached").Offset, 0)
	first.send(websocket.MessageBinary, "one\r")
	first.until("<one 30 90>\r\n")
	first.send(websocket.MessageText, `{"colz": 1}`)
	check.Equal(t, first.until("error").Error.Code, sandbox.CodeInvalid)
	first.send(websocket.MessageText, `{"rows": 31, "cols": 91}`)
	first.send(websocket.MessageText, "two")
	first.send(websocket.MessageText, `{"keys": ["Enter"]}`)
	_ = first.Close(websocket.StatusNormalClosure, "") // What was sent counts, however the goodbye goes.

	second := f.attach(t, job+"/attach?offset="+strconv.Itoa(len(first.output)))
	second.until(">\r\n")
	second.send(websocket.MessageText, `{"eof": true}`)
	ended := second.until("ended")
	check.Equal(t, second.output, "two\r\n<two 31 91>\r\n")
	check.Equal(t, *ended.Job.ExitCode, 5)
	check.Equal(t, *ended.Offset, int64(len(first.output+second.output)))
}

func TestAttachEndsAnOpenStdinAfterAllThatWasSent(t *testing.T) {
	f := start(t)
	s := f.attach(t, f.startJob(t, httpapi.ExecRequest{Command: "tee copy | wc -c; cat copy", StdinOpen: true})+"/attach")
	data := strings.Repeat("\x00\xff", 300_000)
	s.send(websocket.MessageBinary, data)
	s.send(websocket.MessageText, `{"eof": true}`)
	check.Equal(t, *s.until("ended").Job.ExitCode, 0)
	check.Equal(t, s.output, "600000\n"+data)
}
