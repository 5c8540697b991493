// Package launch carries out what the service state machine decides: it starts processes with
// their user, environment and log pipe, signals them, and checks on them.
package launch

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/agents"
	"hermes-supervisor/internal/supervisor/reaper"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/workqueue"
)

// Threads is how many threads a Launcher keeps in blocking calls.
const Threads = 3

// Launcher performs effects, and posts what comes of them to the loop.
type Launcher struct {
	// Isolation is nil while that is off. It is set before the first start.
	Isolation *agents.Isolation

	loop    *services.Loop
	reaper  *reaper.Reaper
	outputs *Outputs
	log     zerolog.Logger
	base    func() []string
	null    *os.File
	workers *workqueue.Pool
	inputs  inputs

	mu   sync.Mutex
	runs map[services.Run]run
}

// run is the lifetime of one process, as its checks see it.
type run struct {
	ctx    context.Context // It is the run's lifetime, not a request's.
	cancel context.CancelFunc
}

// New returns a launcher whose children inherit the environment that base returns.
func New(loop *services.Loop, reaper *reaper.Reaper, outputs *Outputs, log zerolog.Logger, base func() []string) (*Launcher, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return &Launcher{
		loop: loop, reaper: reaper, outputs: outputs, log: log, base: base, null: null,
		workers: workqueue.New(Threads), runs: make(map[services.Run]run),
	}, nil
}

// Perform carries out an effect that concerns a process or its output. It never blocks.
func (l *Launcher) Perform(effect services.Effect) {
	switch e := effect.(type) {
	case services.Spawn:
		ctx := l.begin(e.Run)
		l.workers.Go(func() { l.spawn(ctx, e) })
	case services.Cancel:
		l.end(e.Run)
	case services.Signal:
		if e.Grace.Signal != 0 {
			l.reaper.Stopping(e.PID, reaper.Grace(e.Grace))
		}
		if err := l.reaper.Signal(e.PID, e.Signal, e.Group); err != nil {
			l.log.Error().Str("service", e.Name).Int("pid", e.PID).Err(err).Msg("cannot signal it")
		}
	case services.Probe:
		if ctx, ok := l.lifetime(e.Run); ok {
			go l.checkHealth(ctx, e)
		}
	case services.Registered:
		l.outputs.register(e.Spec)
	case services.Unregistered:
		l.outputs.unregister(e.Name)
		l.dropInput(e.Name)
	case services.EndInput:
		l.inputs.end(e.Name)
	}
}

func (l *Launcher) begin(id services.Run) context.Context {
	ctx, cancel := context.WithCancel(context.Background()) // end calls cancel.
	l.mu.Lock()
	defer l.mu.Unlock()
	l.runs[id] = run{ctx: ctx, cancel: cancel}
	return ctx
}

func (l *Launcher) lifetime(id services.Run) (context.Context, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r, ok := l.runs[id]
	return r.ctx, ok
}

func (l *Launcher) end(id services.Run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r, ok := l.runs[id]; ok {
		r.cancel()
		delete(l.runs, id)
	}
}

func (l *Launcher) spawn(ctx context.Context, e services.Spawn) {
	id := e.Run // The closure lasts as long as the process, and need not keep the rest.
	ended := func(how services.Exit) {
		l.end(id)
		l.loop.Post(services.Exited{Run: id, Exit: how})
	}
	err := l.start(ctx, e, func(how reaper.Exit) { ended(services.Exit{Code: how.Code, Signal: how.Signal}) })
	if err != nil {
		ended(services.Exit{Code: exitcode.Code(err), Problem: err.Error()})
	}
}

func (l *Launcher) start(ctx context.Context, e services.Spawn, exited func(reaper.Exit)) error {
	cmd, err := l.Command(e.Spec.Process, e.Command)
	if err != nil {
		return err
	}
	out, err := l.outputs.pipe(e.Spec.Name)
	if err != nil {
		return fmt.Errorf("cannot make its log pipe: %w; raise the descriptor limit (--ulimit nofile)", err)
	}
	defer out.Close()
	GiveTo(out, cmd.User.UID)
	cmd.Files = []*os.File{l.null, out, out}
	release, err := l.inputs.connect(e.Spec, cmd.Files)
	if err != nil {
		return fmt.Errorf("cannot make the pipe between two services: %w", err)
	}
	defer release()

	var notice *os.File
	if fd := e.Ready.NotifyFD; fd != 0 {
		var theirs *os.File
		if notice, theirs, err = os.Pipe(); err != nil {
			return fmt.Errorf("cannot make its readiness pipe: %w", err)
		}
		defer theirs.Close()
		context.AfterFunc(ctx, func() { _ = notice.Close() })
		GiveTo(theirs, cmd.User.UID)
		cmd.Files = append(cmd.Files, make([]*os.File, max(fd+1-len(cmd.Files), 0))...)
		cmd.Files[fd] = theirs
	}

	cmd.Started = func(pid int) { l.loop.Post(services.Spawned{Run: e.Run, PID: pid}) }
	cmd.Exited, cmd.Grace = exited, reaper.Grace(e.Grace)
	if err := ctx.Err(); err != nil {
		return err
	}
	if _, err := l.reaper.Start(cmd); err != nil {
		return err
	}
	if notice != nil {
		go l.awaitNotice(e.Run, notice)
	} else if e.Ready.Check != nil {
		go l.awaitReady(ctx, e)
	}
	return nil
}

// GiveTo makes a user the owner of a pipe or terminal, without which its process could not
// open /dev/stdout by name. Where that is refused, the descriptor itself still works.
func GiveTo(f *os.File, uid int) {
	if os.Geteuid() == 0 {
		_ = privilege.AsRoot(func() error { return f.Chown(uid, -1) })
	}
}
