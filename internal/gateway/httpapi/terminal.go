package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/parse"
)

// MaxWait is the longest that one request waits for a job.
const MaxWait = 24 * time.Hour

// InputRequest is the body of POST /v1/jobs/{id}/input, and a control message on its WebSocket.
type InputRequest struct {
	Text string  `json:"text,omitempty"`
	Keys KeyList `json:"keys,omitempty"`
	EOF  bool    `json:"eof,omitempty"`
	Rows int64   `json:"rows,omitempty"`
	Cols int64   `json:"cols,omitempty"`
}

const inputExample = `{"text": "yes\n"}`

// KeyList is the names of keys. In JSON it is an array, or one string with spaces or commas between the names.
type KeyList []string

// UnmarshalJSON takes either form.
func (k *KeyList) UnmarshalJSON(data []byte) error {
	var names string
	if json.Unmarshal(data, &names) != nil {
		return json.Unmarshal(data, (*[]string)(k))
	}
	if *k = strings.FieldsFunc(names, func(r rune) bool { return r == ' ' || r == ',' }); len(names) == 1 {
		*k = KeyList{names}
	}
	return nil
}

// terminalSize returns the zero size if neither number is given.
func terminalSize(rows, cols int64) (sandbox.Size, error) {
	if rows == 0 && cols == 0 {
		return sandbox.Size{}, nil
	}
	if rows < 2 || rows > wire.MaxRows || cols < 2 || cols > wire.MaxCols {
		return sandbox.Size{}, sandbox.Errorf(sandbox.CodeInvalid, `give both "rows", from 2 to %d, and "cols", from 2 to %d`, wire.MaxRows, wire.MaxCols)
	}
	return sandbox.Size{Rows: uint16(rows), Cols: uint16(cols)}, nil
}

func (req InputRequest) input() (sandbox.Input, error) {
	size, err := terminalSize(req.Rows, req.Cols)
	return sandbox.Input{Size: size, Text: req.Text, Keys: req.Keys, EOF: req.EOF}, err
}

// AwaitJob describes a job once it has ended, or timeout has passed.
func AwaitJob(ctx context.Context, service sandbox.Service, id string, timeout time.Duration) (sandbox.Job, error) {
	if timeout > 0 {
		waiting, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if job, err := service.WaitJob(waiting, id); !errors.Is(waiting.Err(), context.DeadlineExceeded) {
			return job, err
		}
	}
	return service.Job(ctx, id)
}

// waitParameter reads ?wait=. Other parameters are ignored on its route, as they were before it had one.
func waitParameter(r *http.Request) (time.Duration, error) {
	text := r.URL.Query().Get("wait")
	if text == "" {
		return 0, nil
	}
	wait, err := parse.Duration(text)
	if err != nil || wait < 0 || wait > MaxWait {
		return 0, sandbox.Errorf(sandbox.CodeInvalid, "wait is in seconds, from 0 to %.0f", MaxWait.Seconds())
	}
	return wait, nil
}

func (s *Server) writeJob(w http.ResponseWriter, r *http.Request) error {
	if _, err := parseQuery(r, "task"); err != nil {
		return err
	}
	req, err := readJSON[InputRequest](w, r, inputExample)
	if err != nil {
		return err
	}
	in, err := req.input()
	if err != nil {
		return err
	}
	job, err := s.opts.Service.WriteJob(r.Context(), r.PathValue("id"), in)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, job)
}

func (s *Server) jobScreen(w http.ResponseWriter, r *http.Request) error {
	if _, err := parseQuery(r, "task"); err != nil {
		return err
	}
	screen, err := s.opts.Service.JobScreen(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, screen)
}
