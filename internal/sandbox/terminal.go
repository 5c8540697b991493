package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox/screen"
	"hermes-supervisor/internal/sandbox/wire"
)

// Terminals is the part of Service for jobs that have a terminal or an open stdin. Any other job is
// CodeNoInput. No error holds what was typed, which may be a password.
type Terminals interface {
	// WriteJob types into a running job. The job's OutputBytes is the offset of what follows.
	WriteJob(ctx context.Context, id string, in Input) (Job, error)
	// JobScreen returns what a job's terminal shows, or showed at its end.
	JobScreen(ctx context.Context, id string) (Screen, error)
	// AttachJob copies a job's output to Stdout, and Stdin to the job, until the job ends. The end of
	// Stdin detaches, once the job has been given all of it; ending ctx detaches at once. The job goes on.
	AttachJob(ctx context.Context, id string, opts AttachOptions, streams Streams) (Output, error)
}

// AttachOptions says how to join a job.
type AttachOptions struct {
	// Offset is where the replay starts, as in OutputOptions.
	Offset int64 `json:"offset,omitempty"`
	// Size, unless zero, resizes the job's terminal first.
	Size Size `json:"size,omitzero"`
}

// Screen is what a job's terminal shows.
type Screen struct {
	// Text has a line for each row, without trailing blanks and empty rows.
	Text string `json:"text"`
	Size
	Cursor Position `json:"cursor"`
	// FullScreen is set while a program such as an editor has the alternate screen.
	FullScreen bool `json:"full_screen"`
	// Next is the offset of the output that is not on the screen yet.
	Next int64 `json:"next_offset"`
	Job  Job   `json:"job"`
}

// Position is a place on a screen, counted from 1.
type Position struct {
	Row int `json:"row"`
	Col int `json:"col"`
}

const (
	// keptOutput is how much of a job's output sandboxd keeps.
	keptOutput = 10 << 20
	// maxReplies bounds the queries that one look at a screen replies to, and replyDelay is how long the
	// program gets to draw after each.
	maxReplies = 5
	replyDelay = 50 * time.Millisecond
	// EscapeDelay is longer than editors wait to tell the Escape key from the start of a sequence.
	// In Insert mode, vim waits 25 ms and then its ttimeoutlen of 100.
	EscapeDelay = 250 * time.Millisecond

	howToStart = "start it with a terminal (tty=true, `hermes sandbox exec --background -t`) or an open stdin (stdin_open=true, `--background -i`)"
)

// replays is a semaphore for holding a job's whole output. It is global, because it bounds the process's memory.
var replays = make(chan struct{}, 2)

// jobRequest returns the request that starts the command as a job.
func (cmd Command) jobRequest(asked wire.Command) wire.Request {
	switch t := cmd.Terminal; {
	case t != nil:
		asked.Terminal = new(wire.Size{Rows: cmp.Or(t.Size.Rows, 24), Cols: cmp.Or(t.Size.Cols, 80)}.Clamp())
		asked.Once = slices.Insert(asked.Once, 0, wire.Exact("TERM="+cmp.Or(t.Type, "xterm")))
	case cmd.StdinOpen:
		asked.Stdin = true
	default:
		return wire.Request{Op: wire.OpStartJob, Command: asked}
	}
	return wire.Request{Op: wire.OpStartInteractive, Command: asked}
}

func (job Job) checkInteractive() error {
	if !job.TTY && !job.StdinOpen {
		return Errorf(CodeNoInput, "job %s takes no input, since it has no terminal and no open stdin; to type into a command, %s", job.ID, howToStart)
	}
	return nil
}

// WriteJob implements Service.
func (p *Pool) WriteJob(ctx context.Context, id string, in Input) (Job, error) {
	job, err := p.Job(ctx, id)
	if err != nil {
		return Job{}, err
	}
	strokes, err := Keystrokes(ctx, p, job, in)
	if err != nil {
		return Job{}, err
	}
	for i, data := range strokes {
		asked := wire.JobInput{Data: wire.Exact(data), End: i == len(strokes)-1 && in.Ends(job)}
		if i == 0 {
			asked.Size = wire.Size(in.Size)
		} else {
			time.Sleep(EscapeDelay)
		}
		output, err := p.doJob(ctx, id, wire.Request{Op: wire.OpJobInput, Input: asked}, nil)
		if err != nil {
			return Job{}, err
		}
		if i == 0 {
			job = output.Job
		}
	}
	return job, nil
}

// withKeptOutput calls use with all that is kept of a job's output.
func withKeptOutput(ctx context.Context, service Service, job Job, use func([]byte) error) (Output, error) {
	select {
	case replays <- struct{}{}:
		defer func() { <-replays }()
	case <-ctx.Done():
		return Output{}, ctx.Err()
	}
	kept := bytes.NewBuffer(make([]byte, 0, min(max(job.OutputBytes, 0), keptOutput)))
	output, err := service.JobOutput(ctx, job.ID, OutputOptions{Offset: -keptOutput, Limit: keptOutput}, &boundedWriter{sink: kept, room: keptOutput})
	if err != nil {
		return output, err
	}
	return output, use(kept.Bytes())
}

// JobScreen implements Service. It also replies, as a terminal would, to a program that waits to hear
// where the cursor is: with no client attached nothing else does.
func (p *Pool) JobScreen(ctx context.Context, id string) (Screen, error) {
	job, err := p.Job(ctx, id)
	if err != nil {
		return Screen{}, err
	}
	if !job.TTY {
		return Screen{}, Errorf(CodeNoTerminal, "job %s has no terminal, and so no screen; read its output (`hermes sandbox job logs`), or start it with tty=true (`--background -t`)", job.ID)
	}
	for replies := 0; ; replies++ {
		var picture screen.Picture
		output, err := withKeptOutput(ctx, p, job, func(kept []byte) (err error) {
			picture, err = screen.Render(kept, int(job.Size.Rows), int(job.Size.Cols))
			return err
		})
		if err != nil {
			return Screen{}, err
		}
		if picture.Reply == "" || replies == maxReplies || !p.reply(ctx, id, picture.Reply, output.Next) {
			return Screen{
				Text: picture.Text, Size: job.Size, Cursor: Position{Row: picture.Row, Col: picture.Col},
				FullScreen: picture.FullScreen, Next: output.Next, Job: output.Job,
			}, nil
		}
		time.Sleep(replyDelay)
	}
}

func (p *Pool) reply(ctx context.Context, id, text string, offset int64) (taken bool) {
	_, err := p.doJob(ctx, id, wire.Request{Op: wire.OpJobInput, Input: wire.JobInput{Data: wire.Exact(text), RepliesTo: offset}}, nil)
	return err == nil
}

// ReplayStart checks that a job can be attached to. Next is the first byte that a replay from offset
// would have, so that a client can count its way to the offset at which to rejoin.
func ReplayStart(ctx context.Context, service Service, id string, offset int64) (Output, error) {
	var first strings.Builder
	start, err := service.JobOutput(ctx, id, OutputOptions{Offset: offset, Limit: 1}, &boundedWriter{sink: &first, room: 1})
	if err != nil {
		return Output{}, err
	}
	start.Next -= int64(first.Len())
	return start, start.Job.checkInteractive()
}

// AttachJob implements Service.
func (p *Pool) AttachJob(ctx context.Context, id string, opts AttachOptions, streams Streams) (Output, error) {
	job, err := p.Job(ctx, id)
	if err == nil {
		err = job.checkInteractive()
	}
	if err != nil {
		return Output{}, err
	}
	return p.doOnJob(ctx, id, operation{
		request: wire.Request{Op: wire.OpAttachJob, Offset: opts.Offset, Follow: true, Input: wire.JobInput{Size: wire.Size(opts.Size)}},
		input:   streams.Stdin, resize: streams.Resize, stdout: cmp.Or(streams.Stdout, io.Discard),
	})
}
