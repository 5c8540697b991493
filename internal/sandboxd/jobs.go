package sandboxd

import (
	"context"
	"sync"
	"syscall"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
)

func (s *server) startJob(c *channel) (wire.Done, error) {
	killed := make(chan struct{})
	j, err := s.jobs.prepare(c.request.Command.Label, sync.OnceFunc(func() { close(killed) }))
	if err != nil {
		return wire.Done{}, failuref(failure(err).Errno, "cannot keep a job's output: %v", err)
	}
	asked := c.request.Command
	cmd, err := s.begin(c, launch{stdin: asked.Stdin, stdout: true, terminal: asked.Terminal})
	if err != nil {
		j.output.remove()
		return wire.Done{}, err
	}
	if cmd.stdin != nil {
		j.input = &jobInput{file: cmd.stdin, terminal: asked.Terminal != nil, output: j.output, lock: make(semaphore, 1)}
	}
	if j.record.StdinOpen = asked.Stdin; asked.Terminal != nil {
		j.record.Terminal = *asked.Terminal
	}
	s.jobs.add(j)
	done := wire.Done{Job: s.jobs.describe(j), Exit: wire.Exit{Cwd: cmd.shellDir, Notices: cmd.notices}}
	unwatch := s.network.Watch(cmd.process.Tree, asked, func(notice string) {
		if asked.Terminal != nil {
			notice += "\r"
		}
		j.output.append([]byte("hermes: " + notice + "\n"))
	})
	go func() {
		defer unwatch()
		s.watchJob(j, cmd, killed, asked.Timeout)
	}()
	return done, nil
}

// watchJob counts a job as running for as long as anything that it started can print, so that a
// job of `server &` can still be read and killed.
func (s *server) watchJob(j *job, cmd *command, killed <-chan struct{}, timeout time.Duration) {
	defer cmd.close()
	output := startPump(cmd.stdout, func(chunk *wire.Chunk, n int) error {
		j.output.append(chunk.Payload()[:n])
		return nil
	})
	finished := make(chan struct{})
	go func() {
		<-cmd.process.Exited
		s.noteLimits(j, cmd)
		<-output.done
		close(finished)
	}()
	state, code := wire.JobKilled, codeKilled
	switch cmd.wait(killed, timeout, finished) {
	case endedItself:
		state, code = wire.JobExited, cmd.process.Code
	case endedByTimeout:
		state, code = wire.JobTimedOut, codeTimedOut
	case endedByCaller:
	}
	finish(output)
	s.jobs.end(j, state, code)
}

func (s *server) noteLimits(j *job, cmd *command) {
	if cmd.process.Code == 0 && !s.limits.Crowded() {
		return // Another command must have hit them.
	}
	for _, notice := range s.checkLimits(cmd) {
		j.output.append([]byte("hermes: " + notice + "\n"))
	}
}

func (s *server) listJobs(c *channel) (wire.Done, error) {
	for _, j := range s.jobs.all() {
		if err := wire.Send(c.out, wire.KindEntry, s.jobs.describe(j)); err != nil {
			return wire.Done{}, err
		}
	}
	return wire.Done{}, nil
}

// handleJob serves the operations on one job, each of which answers with its record.
func (s *server) handleJob(c *channel) (done wire.Done, err error) {
	j := s.jobs.find(c.request.Job)
	if j == nil {
		return done, failuref(syscall.ENOENT, "no such job")
	}
	switch c.request.Op {
	case wire.OpJobOutput:
		done.Next, done.Skipped, err = j.sendOutput(c.left, c)
	case wire.OpKillJob:
		j.kill()
		fallthrough
	case wire.OpWaitJob:
		select {
		case <-j.ended:
		case <-c.left.Done():
		}
	}
	done.Job = s.jobs.describe(j)
	return done, err
}

func (j *job) sendOutput(ctx context.Context, c *channel) (next, skipped int64, err error) {
	chunk := wire.NewChunk()
	defer chunk.Release()
	end, _ := j.output.progress()
	next = min(c.request.Offset, end)
	if next < 0 {
		next = max(0, end+next)
	}
	follow := c.request.Follow
	for sent := int64(0); c.request.Limit == 0 || sent < c.request.Limit; {
		if ctx.Err() != nil {
			return next, skipped, ctx.Err()
		}
		total, grown := j.output.progress()
		if follow && next == total {
			select {
			case <-grown:
			case <-j.ended:
				follow = false
				end, _ = j.output.progress()
			case <-ctx.Done():
			}
			continue
		}
		if !follow && next >= end {
			break
		}
		buffer := chunk.Payload()
		if c.request.Limit > 0 {
			buffer = buffer[:min(wire.MaxPayload, c.request.Limit-sent)]
		}
		from, n, err := j.output.read(buffer, next)
		if err == nil {
			err = c.out.SendChunk(wire.KindStdout, chunk, n)
		}
		if err != nil {
			return next, skipped, err
		}
		skipped, next, sent = skipped+from-next, from+int64(n), sent+int64(n)
	}
	return next, skipped, nil
}
