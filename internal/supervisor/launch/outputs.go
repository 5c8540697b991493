package launch

import (
	"context"
	"errors"
	"os"
	"sync"

	"hermes-supervisor/internal/logs"
	"hermes-supervisor/internal/services"
)

// Outputs keeps one log stream for each registered service.
type Outputs struct {
	hub *logs.Hub

	mu      sync.Mutex
	streams map[string]*output
	// closing holds, by name, a channel that is closed once that removed stream is.
	closing map[string]chan struct{}
	files   bool
}

type output struct {
	stream *logs.Stream
	spec   *services.Spec
}

// NewOutputs returns outputs that write no files until AllowFiles.
func NewOutputs(hub *logs.Hub) *Outputs {
	return &Outputs{hub: hub, streams: make(map[string]*output), closing: make(map[string]chan struct{})}
}

// AllowFiles begins the writing of log files, which only the volume's owner may do.
func (o *Outputs) AllowFiles() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.files = true
	for _, out := range o.streams {
		out.stream.Configure(o.options(out.spec))
	}
}

// Tail returns a service's last lines.
func (o *Outputs) Tail(name string, lines int) []string {
	if stream := o.stream(name); stream != nil {
		return stream.Tail(lines)
	}
	return nil
}

// Stats returns the counts of a service's output.
func (o *Outputs) Stats(name string) logs.Stats {
	if stream := o.stream(name); stream != nil {
		return stream.Stats()
	}
	return logs.Stats{}
}

// AwaitClosed waits until the log file of an unregistered service is closed.
func (o *Outputs) AwaitClosed(ctx context.Context, name string) {
	o.mu.Lock()
	closed := o.closing[name]
	o.mu.Unlock()
	if closed != nil {
		select {
		case <-closed:
		case <-ctx.Done():
		}
	}
}

func (o *Outputs) stream(name string) *logs.Stream {
	o.mu.Lock()
	defer o.mu.Unlock()
	if out := o.streams[name]; out != nil {
		return out.stream
	}
	return nil
}

// pipe returns the write end of a new pipe into a service's log.
func (o *Outputs) pipe(name string) (*os.File, error) {
	o.AwaitClosed(context.Background(), name) // Closing is bounded, and a file has one writer.
	stream := o.stream(name)
	if stream == nil {
		return nil, errors.New("the service was removed")
	}
	return stream.Pipe()
}

func (o *Outputs) register(spec *services.Spec) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if out := o.streams[spec.Name]; out != nil {
		out.spec = spec
		out.stream.Configure(o.options(spec))
		return
	}
	o.streams[spec.Name] = &output{stream: o.hub.Stream(spec.Name, o.options(spec)), spec: spec}
}

func (o *Outputs) unregister(name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	out, closed := o.streams[name], make(chan struct{})
	delete(o.streams, name)
	o.closing[name] = closed
	go func() {
		out.stream.Close()
		o.mu.Lock()
		defer o.mu.Unlock()
		if close(closed); o.closing[name] == closed {
			delete(o.closing, name)
		}
	}()
}

func (o *Outputs) options(spec *services.Spec) logs.Options {
	options := logs.Options{MaxSizeMB: spec.Logs.MaxSizeMB, Keep: spec.Logs.Keep, Console: spec.Logs.Console}
	if o.files {
		options.Dir = spec.Logs.Dir
	}
	return options
}
