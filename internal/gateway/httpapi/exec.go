package httpapi

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/truncate"
)

const maxTimeout = 365 * 24 * time.Hour

// ExecRequest is the body of POST /v1/exec.
type ExecRequest struct {
	Command string            `json:"command"`
	Task    string            `json:"task,omitempty"`
	Workdir string            `json:"workdir,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Stdin   string            `json:"stdin,omitempty"`
	// Timeout is in seconds. Zero means no timeout, and nil means the profile's setting.
	Timeout    *float64 `json:"timeout,omitempty"`
	Background bool     `json:"background,omitempty"`
	// TTY and StdinOpen each start a job, which takes input. Rows and Cols are its terminal's size.
	TTY       bool  `json:"tty,omitempty"`
	StdinOpen bool  `json:"stdin_open,omitempty"`
	Rows      int64 `json:"rows,omitempty"`
	Cols      int64 `json:"cols,omitempty"`
}

// Ending is how a command ended.
type Ending struct {
	ExitCode   int          `json:"exit_code"`
	TimedOut   bool         `json:"timed_out"`
	Cwd        string       `json:"cwd"`
	DurationMS int64        `json:"duration_ms"`
	Notice     string       `json:"notice,omitempty"`
	Job        *sandbox.Job `json:"job,omitempty"`
}

// ExecResult is the answer of POST /v1/exec when it is not streamed.
type ExecResult struct {
	Ending
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	Truncated bool   `json:"truncated"`
	StdoutCut int64  `json:"stdout_cut_bytes,omitempty"`
	StderrCut int64  `json:"stderr_cut_bytes,omitempty"`
}

func (req ExecRequest) check() error {
	switch {
	case strings.TrimSpace(req.Command) == "":
		return invalid(`"command" is missing or empty; send one such as {"command": "ls"}`)
	case req.Timeout != nil && (*req.Timeout < 0 || *req.Timeout > maxTimeout.Seconds()):
		return invalid(`"timeout" is in seconds, from 0 (none) to a year`)
	case req.startsJob() && req.Stdin != "":
		return invalid(`a background job takes no "stdin"; start it with "stdin_open" or "tty" and then write to it, or redirect from a file`)
	case !req.TTY && (req.Rows != 0 || req.Cols != 0):
		return invalid(`"rows" and "cols" are the size of a terminal; add "tty": true`)
	}
	_, err := terminalSize(req.Rows, req.Cols)
	return err
}

func (req ExecRequest) startsJob() bool { return req.Background || req.TTY || req.StdinOpen }

// Run runs the request and keeps MaxOutput characters of each stream. It also copies the output, notices and
// progress to live as they arrive.
func Run(ctx context.Context, service sandbox.Service, req ExecRequest, live sandbox.Streams) (ExecResult, error) {
	if err := req.check(); err != nil {
		return ExecResult{}, err
	}
	cmd := sandbox.Command{Task: req.Task, Line: req.Command, Workdir: req.Workdir, Env: req.Env, Background: req.startsJob(), StdinOpen: req.StdinOpen}
	if req.TTY {
		cmd.Terminal = &sandbox.Terminal{Size: sandbox.Size{Rows: uint16(req.Rows), Cols: uint16(req.Cols)}} // They have been checked.
	}
	if req.Timeout != nil {
		cmd.Timeout = new(time.Duration(*req.Timeout * float64(time.Second)))
	}
	if req.Stdin != "" {
		live.Stdin = strings.NewReader(req.Stdin)
	}
	stdout, stderr := truncate.New(MaxOutput), truncate.New(MaxOutput)
	live.Stdout, live.Stderr = tee(stdout, live.Stdout), tee(stderr, live.Stderr)
	ended, err := service.Exec(ctx, cmd, live)
	result := ExecResult{Ending: Ending{
		ExitCode: ended.ExitCode, TimedOut: ended.TimedOut, Cwd: ended.Cwd, DurationMS: ended.Duration.Milliseconds(),
		Notice: strings.Join(ended.Notices, "\n"), Job: ended.Job,
	}}
	result.Stdout, result.StdoutCut = stdout.Text()
	result.Stderr, result.StderrCut = stderr.Text()
	result.Truncated = result.StdoutCut > 0 || result.StderrCut > 0
	return result, err
}

func tee(kept, live io.Writer) io.Writer {
	if live == nil {
		return kept
	}
	return io.MultiWriter(kept, live)
}

func (s *Server) exec(w http.ResponseWriter, r *http.Request) error {
	if r.URL.RawQuery != "" {
		return invalid(`this route takes no query; put "task" and the like in the JSON body`)
	}
	req, err := readExecRequest(w, r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	var events *eventStream
	var live sandbox.Streams
	if strings.Contains(strings.ToLower(strings.Join(r.Header.Values("Accept"), ",")), "text/event-stream") {
		events = newEventStream(w, cancel)
		defer events.close()
		live = events.streams()
	}

	var result ExecResult
	var replayed bool
	if key := r.Header.Get("Idempotency-Key"); key == "" {
		result, err = Run(ctx, s.opts.Service, req, live)
	} else {
		// A client that sends a key will retry to get the result, so a disconnect must not cancel the
		// command.
		result, replayed, err = s.keys.once(ctx, key, req, func() (ExecResult, error) {
			return Run(context.WithoutCancel(ctx), s.opts.Service, req, live)
		})
	}

	if events != nil {
		return events.finish(result, replayed, err)
	}
	if replayed {
		w.Header().Set(replayedHeader, "true")
	}
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, result)
}
