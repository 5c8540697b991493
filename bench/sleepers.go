package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// forever is how many seconds each sleeper sleeps.
const forever = "86400"

// sleepers are the services' programs: one hard link to sleep for each service. inotify reports when each is
// executed, so nothing has to poll while a supervisor is being timed.
type sleepers struct {
	dir   string
	names []string
}

func makeSleepers(dir string, count int) (sleepers, error) {
	s := sleepers{dir: dir}
	for i := range count {
		s.names = append(s.names, "s"+strconv.Itoa(i))
	}
	path, err := exec.LookPath("sleep")
	if err != nil {
		return s, err
	}
	program, err := os.ReadFile(path)
	err = errors.Join(err, os.MkdirAll(dir, 0o755), os.WriteFile(s.path("sleep"), program, 0o755))
	for _, name := range s.names {
		if err == nil {
			err = os.Link(s.path("sleep"), s.path(name))
		}
	}
	return s, err
}

func (s sleepers) path(name string) string { return filepath.Join(s.dir, name) }

// await calls cause, and returns the time by which count different sleepers had been executed.
func (s sleepers) await(ctx context.Context, count int, cause func() error) (time.Time, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		return time.Time{}, fmt.Errorf("inotify: %w", err)
	}
	defer unix.Close(fd)
	if _, err := unix.InotifyAddWatch(fd, s.dir, unix.IN_OPEN); err != nil {
		return time.Time{}, fmt.Errorf("inotify: %w", err)
	}
	seen, buffer := make(map[string]bool, count), make([]byte, 64<<10)
	if err := cause(); err != nil {
		return time.Time{}, err
	}
	for deadline := time.Now().Add(stepTimeout); len(seen) < count; {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return time.Time{}, fmt.Errorf("only %d of %d services started", len(seen), count)
		}
		if !awaitReadable(fd, time.Now().Add(time.Second)) {
			continue
		}
		n, _ := unix.Read(fd, buffer) // After an interrupted read the events are still there.
		for events := buffer[:max(n, 0)]; len(events) > 0; {
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[unix.SizeofInotifyEvent-4:])
			if name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"); len(name) > 0 {
				seen[string(name)] = true
			}
			events = events[end:]
		}
	}
	return time.Now(), nil
}

// classify divides a tree into its services, by name, and the processes that supervise them. It fails unless
// each service runs exactly once.
func (s sleepers) classify(t *tree) (services map[string]int, supervision []int, err error) {
	services = make(map[string]int)
	for _, pid := range t.pids() {
		program, _ := os.Readlink(procPath(pid, "exe"))
		dir, name := filepath.Split(program)
		switch {
		case filepath.Clean(dir) != s.dir:
			supervision = append(supervision, pid)
		case services[name] != 0:
			return nil, nil, fmt.Errorf("%s runs twice", name)
		default:
			services[name] = pid
		}
	}
	if len(services) != len(s.names) {
		return nil, nil, fmt.Errorf("%d of %d services run", len(services), len(s.names))
	}
	return services, supervision, nil
}
