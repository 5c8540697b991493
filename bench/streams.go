package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	streamSize = 1_000_000_000
	// streamBlock is what the sender writes at a time.
	streamBlock = 125_000
	// uploaded is the name of the file in /workspace.
	uploaded = "uploaded"
)

// transfer moves size bytes, and calls sample with the client's pid after each hundredth of them.
type transfer func(size int64, sample func(pid int)) (time.Duration, error)

// direction is a way for bytes to go, with its two rows.
type direction struct {
	speed, memory string
	ours, peer    transfer
}

func (b *bench) streams(ctx context.Context, p *pair, sandbox sandboxStatus) {
	// dd writes as cat would, and keeps the engine's storage driver out of the figure.
	produce := func(size int64) string {
		return fmt.Sprintf("dd if=/dev/zero bs=%d count=%d status=none", streamBlock, size/streamBlock)
	}
	const consume = "cat >/workspace/" + uploaded
	directions := []direction{{
		"stream", "stream-memory",
		func(size int64, sample func(int)) (time.Duration, error) {
			return drain(ctx, p.env, p.viaCLI(warm, produce(size)), size, sample)
		},
		func(size int64, sample func(int)) (time.Duration, error) {
			return drain(ctx, nil, append([]string{"docker", "exec", p.prefix + warm}, strings.Fields(produce(size))...), size, sample)
		},
	}, {
		"upload", "upload-memory",
		func(size int64, sample func(int)) (time.Duration, error) {
			return intoFile(sandbox.Workspace, size, func() error { return feed(ctx, p.env, p.viaCLI(warm, consume, "-i"), size, sample) })
		},
		func(size int64, sample func(int)) (time.Duration, error) {
			return intoFile(p.folder, size, func() error {
				return feed(ctx, nil, []string{"docker", "exec", "-i", p.prefix + warm, "sh", "-c", consume}, size, sample)
			})
		},
	}}
	// The small transfers all come first: a process may keep the memory that a large one took.
	for _, d := range directions {
		b.attempt(func() (err error) {
			for round := 0; round < 3 && err == nil; round++ {
				_, err = b.watchMemory(ctx, p, sandbox, d, smallStream, streamSize/10)
			}
			return err
		}, d.memory)
	}
	for _, d := range directions {
		b.attempt(func() error { return b.gigabytes(ctx, p, sandbox, d) }, d.speed, d.memory)
	}
}

func (b *bench) gigabytes(ctx context.Context, p *pair, sandbox sandboxStatus, d direction) error {
	for range b.rounds(3) {
		took, err := b.watchMemory(ctx, p, sandbox, d, wholeStream, streamSize)
		if err != nil {
			return err
		}
		b.record(d.speed, ours, megabytesPerSecond(streamSize, took))
		if took, err = d.peer(streamSize, func(int) {}); err != nil {
			return err
		}
		b.record(d.speed, dockerExec, megabytesPerSecond(streamSize, took))
	}
	return nil
}

// watchMemory runs our transfer, and records the peak of the client, the gateway and the sandbox together.
func (b *bench) watchMemory(ctx context.Context, p *pair, sandbox sandboxStatus, d direction, series string, size int64) (time.Duration, error) {
	list, err := output(ctx, nil, "docker", "top", sandbox.ID, "-o", "pid")
	if err != nil {
		return 0, err
	}
	resident := []int{p.gateway.pid}
	for word := range strings.FieldsSeq(list) {
		if pid, err := strconv.Atoi(word); err == nil {
			resident = append(resident, pid)
		}
	}
	var peak int64
	took, err := d.ours(size, func(client int) {
		now := procBytes(procPath(client, "status"), "RssAnon")
		for _, pid := range resident {
			now += procBytes(procPath(pid, "status"), "RssAnon")
		}
		peak = max(peak, now)
	})
	b.record(d.memory, series, mebibytes(peak))
	return took, err
}

// drain reads a command's output, which must be size bytes.
func drain(ctx context.Context, env, argv []string, size int64, sample func(pid int)) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	cmd := command(ctx, env, argv...)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	var read int64
	for buffer := make([]byte, 64<<10); err == nil; {
		var n int
		n, err = out.Read(buffer)
		if read += int64(n); read%(size/100) < int64(n) {
			sample(cmd.Process.Pid)
		}
	}
	if exit := cmd.Wait(); exit != nil || !errors.Is(err, io.EOF) || read != size {
		return 0, fmt.Errorf("%s gave %d of %d bytes: %w", strings.Join(argv, " "), read, size, errors.Join(err, exit))
	}
	return time.Since(start), nil
}

// feed writes size bytes to a command's input, and waits for its end.
func feed(ctx context.Context, env, argv []string, size int64, sample func(pid int)) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	cmd := command(ctx, env, argv...)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	block := make([]byte, streamBlock)
	for written := int64(0); written < size && err == nil; {
		_, err = in.Write(block)
		if written += streamBlock; written%(size/100) == 0 {
			sample(cmd.Process.Pid)
		}
	}
	if err := errors.Join(err, in.Close(), cmd.Wait()); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(argv, " "), err)
	}
	return nil
}

// intoFile times send, which must leave a file of size bytes in folder. That is removed before the disk has to write it.
func intoFile(folder string, size int64, send func() error) (time.Duration, error) {
	path := filepath.Join(folder, uploaded)
	defer os.Remove(path)
	start := time.Now()
	if err := send(); err != nil {
		return 0, err
	}
	took := time.Since(start)
	info, err := os.Stat(path)
	if err == nil && info.Size() != size {
		err = fmt.Errorf("%s has %d of %d bytes", path, info.Size(), size)
	}
	return took, err
}
