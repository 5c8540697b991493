package launch

import (
	"maps"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/services"
)

// inputs holds both ends of the pipe into each piped service, so that what is in it outlasts a
// restart on either side.
type inputs struct {
	mu    sync.Mutex
	pipes map[string]*input
}

// input is one pipe. write is -1 once the input has been ended.
type input struct{ read, write int }

// connect puts the pipes of a service among its standard files. release closes those copies.
func (in *inputs) connect(spec *services.Spec, files []*os.File) (release func(), err error) {
	var copies []*os.File
	release = func() {
		for _, f := range copies {
			_ = f.Close()
		}
	}
	for fd, reader := range [2]string{0: spec.Name, 1: spec.PipeTo} {
		if reader == "" || (fd == 0 && !spec.Piped) {
			continue
		}
		if files[fd], err = in.open(reader, fd == 1); err != nil {
			release()
			return nil, err
		}
		copies = append(copies, files[fd])
	}
	if spec.PipeTo != "" {
		GiveTo(files[1], spec.Process.User.UID)
	}
	return release, nil
}

// open returns a copy of one end of the pipe into a service.
func (in *inputs) open(name string, writing bool) (*os.File, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	pipe := in.pipes[name]
	if pipe == nil || pipe.write < 0 {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return nil, err
		}
		if pipe != nil {
			unix.Close(pipe.read)
		} else if in.pipes == nil {
			in.pipes = make(map[string]*input)
		}
		pipe = &input{read: ends[0], write: ends[1]}
		in.pipes[name] = pipe
	}
	end := pipe.read
	if writing {
		end = pipe.write
	}
	fd, err := unix.FcntlInt(uintptr(end), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "pipe to "+name), nil
}

func (in *inputs) end(name string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if pipe := in.pipes[name]; pipe != nil && pipe.write >= 0 {
		unix.Close(pipe.write)
		pipe.write = -1
	}
}

// drop closes a pipe, and returns how many bytes were left in it.
func (in *inputs) drop(name string) (unread int) {
	in.end(name)
	in.mu.Lock()
	defer in.mu.Unlock()
	if pipe := in.pipes[name]; pipe != nil {
		unread, _ = unix.IoctlGetInt(pipe.read, unix.TIOCINQ) // It cannot fail on a pipe.
		unix.Close(pipe.read)
		delete(in.pipes, name)
	}
	return unread
}

func (l *Launcher) dropInput(name string) {
	if unread := l.inputs.drop(name); unread > 0 {
		l.log.Warn().Str("service", name).Msgf("%d bytes that were piped to it are lost: it had not read them", unread)
	}
}

// DropInputs closes the pipes between services once all have stopped, and reports what was not read.
func (l *Launcher) DropInputs() {
	l.inputs.mu.Lock()
	names := slices.Sorted(maps.Keys(l.inputs.pipes))
	l.inputs.mu.Unlock()
	for _, name := range names {
		l.dropInput(name)
	}
}
