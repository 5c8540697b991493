package mcp

import (
	"context"
	"fmt"
	"strings"
	"time"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/screen"
)

const (
	// A model cannot resize its terminal, so it gets a roomy one.
	terminalRows, terminalCols = 40, 120
	// defaultReplyWait is how long a program has to react to input, and quietTime how long it must then
	// be silent to count as done.
	defaultReplyWait = 2 * time.Second
	quietTime        = 250 * time.Millisecond
)

// writeJob types into a job, and returns what followed.
func (t *tools) writeJob(ctx context.Context, args processArgs) (string, error) {
	before, err := t.service.WriteJob(ctx, args.ID, sandbox.Input{Text: args.Text, Keys: args.Keys, EOF: args.EOF})
	if err != nil {
		return "", err
	}
	text, err := t.reaction(ctx, before, args.wait(defaultReplyWait))
	if err != nil {
		return "", fmt.Errorf("the input was typed, but what followed could not be read; use poll: %w", err)
	}
	return text, nil
}

// reaction waits for what a job prints from its OutputBytes on. It returns that as lines where that is
// faithful, and the screen otherwise.
func (t *tools) reaction(ctx context.Context, job sandbox.Job, timeout time.Duration) (string, error) {
	t.awaitQuiet(ctx, job, timeout)
	var shown sandbox.Screen
	if job.TTY {
		var err error
		if shown, err = t.service.JobScreen(ctx, job.ID); err != nil {
			return "", err
		}
	}
	read, err := httpapi.ReadJobOutput(ctx, t.service, job.ID, job.OutputBytes, maxBody)
	if err != nil {
		return "", err
	}
	if job.TTY && (shown.FullScreen || screen.MovesCursor(read.Output)) {
		return formatScreen(shown, job.OutputBytes), nil
	}
	return formatOutput(read, job.OutputBytes), nil
}

// awaitQuiet returns when the job has ended, or has printed something and seems to wait for input.
func (t *tools) awaitQuiet(ctx context.Context, job sandbox.Job, timeout time.Duration) {
	ctx, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	quiet := &quietTimer{timer: time.AfterFunc(timeout, stop), prompts: job.TTY}
	defer quiet.timer.Stop()
	// The read that follows meets any failure again, and reports it.
	_, _ = t.service.JobOutput(ctx, job.ID, sandbox.OutputOptions{Offset: job.OutputBytes, Follow: true}, quiet)
}

// quietTimer is given a job's output, and runs its timer while there is none.
type quietTimer struct {
	timer *time.Timer
	// prompts says that the program shows a prompt when it is done. So at the start of a line it is still busy.
	prompts bool
}

func (q *quietTimer) Write(p []byte) (int, error) {
	last := withoutEscapes(string(p[max(0, len(p)-256):]))
	if q.prompts && (strings.HasSuffix(last, "\n") || strings.HasSuffix(last, "\r")) {
		q.timer.Stop()
	} else {
		q.timer.Reset(quietTime)
	}
	return len(p), nil
}

// formatScreen shows a screen, and says how to read all that was printed from offset on.
func formatScreen(s sandbox.Screen, offset int64) string {
	var text report
	text.block(s.Text)
	place := "the last screen"
	if s.Job.State == sandbox.JobRunning {
		place = fmt.Sprintf("the screen; cursor at row %d, column %d", s.Cursor.Row, s.Cursor.Col)
	}
	if !s.FullScreen && s.Cursor.Row == int(s.Rows) {
		place += fmt.Sprintf("; poll with offset=%d for what scrolled off", offset)
	}
	text.note(fmt.Sprintf("%s; job %s: %s", place, s.Job.ID, describeJob(s.Job)))
	return text.String()
}
