package ops

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
)

// describer says what the audit record keeps of a call, beyond what every record has. It gets a zero
// Answer before the call. A record with no Kind is not written.
type describer func(Call, Answer) audit.Record

// Audited returns service with its calls put on record.
func Audited(service sandbox.Service, log *audit.Log) sandbox.Service {
	a := &audited{service: service, log: log}
	a.Handler = a.handle
	return a
}

type audited struct {
	Handler
	service sandbox.Service
	log     *audit.Log
}

// Close closes the log after the service, which may have more to record.
func (a *audited) Close() error {
	defer a.log.Close()
	return a.service.Close()
}

func (a *audited) handle(ctx context.Context, c Call, streams sandbox.Streams) (Answer, error) {
	row := table[c.Op]
	describe, started := row.describer(), time.Now()
	record := func(answer Answer) audit.Record {
		r := describe(c, answer)
		r.Time, r.Via, r.Task = started, audit.ViaOf(ctx), cmp.Or(r.Task, string(c.Task), sandbox.TaskOfJob(r.Job))
		return r
	}
	first := record(Answer{})
	if first.Kind == "" {
		return Dispatch(ctx, a.service, c, streams)
	}
	if row.auditFirst {
		first = a.log.Begin(first)
	}
	input := &countingReader{reader: streams.Stdin}
	if streams.Stdin != nil {
		streams.Stdin = input
	}

	answer, err := Dispatch(ctx, a.service, c, streams)

	last := record(answer)
	last.ID, last.DurationMS = first.ID, new(time.Since(started).Milliseconds())
	if last.StdinBytes == nil && (streams.Stdin != nil || last.Kind == audit.Command) {
		last.StdinBytes = new(input.count.Load())
	}
	if last.Kind == audit.Command {
		last.ExitCode = new(answer.Result.ExitCode)
	}
	// Leaving is the usual way to end these two.
	left := errors.Is(err, context.Canceled) && (c.Op == AttachJob || c.Op == ConnectPort)
	if err != nil && !left {
		if last.Error = err.Error(); errors.Is(err, context.Canceled) {
			last.Error = "interrupted"
		}
		if c.Op == Exec {
			last.ExitCode = new(sandbox.ExitCode(err))
		}
	}
	if last.Kind != "" {
		a.log.Write(last)
	}
	return answer, err
}

// describer has an operation that may change something recorded under its own name, unless its row says how.
func (o operation) describer() describer {
	switch {
	case o.audit != nil:
		return o.audit
	case o.repeatable:
		return unrecorded
	}
	return func(c Call, _ Answer) audit.Record {
		return audit.Record{Kind: audit.Sandbox, Action: string(c.Op), Path: string(c.Path), Detail: c.ID}
	}
}

// unrecorded is for an operation that only reads.
func unrecorded(Call, Answer) audit.Record { return audit.Record{} }

func describeExec(c Call, a Answer) audit.Record {
	r := audit.Record{Kind: audit.Command}
	if c.Command == nil {
		return r
	}
	cmd := c.Command.unpack(c.Task)
	r.Command, r.Argv, r.Terminal, r.Cwd = cmd.Line, cmd.Argv, cmd.Terminal != nil, cmd.Workdir
	if !strings.HasPrefix(r.Cwd, "/") && !strings.HasPrefix(r.Cwd, "~") {
		r.Cwd = path.Join(a.Result.CwdBefore, r.Cwd)
	}
	for name, value := range cmd.Env {
		r.Env = append(r.Env, name+"="+value)
	}
	if r.Terminal && cmd.Line == "" && len(cmd.Argv) == 0 {
		r.Command = "(interactive shell)"
	}
	if cmd.Background {
		r.Kind = audit.JobStarted
	}
	if a.Result.Job != nil {
		r.Job = a.Result.Job.ID
	}
	return r
}

func describeKill(c Call, _ Answer) audit.Record { return audit.Record{Kind: audit.JobKill, Job: c.ID} }

func describeFile(kind audit.Kind, action string) describer {
	return func(c Call, _ Answer) audit.Record {
		return audit.Record{Kind: kind, Action: action, Path: string(c.Path)}
	}
}

func describeReset(c Call, _ Answer) audit.Record {
	if c.Purge {
		return audit.Record{Kind: audit.Sandbox, Action: "purge"}
	}
	return audit.Record{Kind: audit.Sandbox, Action: "reset"}
}

// countingReader's count is atomic because a Read may outlast the call.
type countingReader struct {
	reader io.Reader
	count  atomic.Int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.reader.Read(p)
	c.count.Add(int64(n))
	return n, err
}
