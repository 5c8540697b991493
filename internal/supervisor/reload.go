package supervisor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/watch"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
)

const (
	// configPoll is for files that make no events, and for those that were refused.
	configPoll   = 2 * time.Second
	configSettle = 50 * time.Millisecond
	// A change is applied once the files have read the same twice, this far apart: a program
	// that writes in place empties the file first, which must not stop every service.
	configSteady = 150 * time.Millisecond
)

// reloader applies edits of the configuration to the running supervisor.
type reloader struct {
	s *supervisor
	// refusal is why the files on disk are not in force. It is read without waiting for a reload.
	refusal atomic.Pointer[error]
	// refused starts the polling that lasts until they are.
	refused watch.Signal

	// mu is held for a whole reload.
	mu      sync.Mutex
	current *config.Resolved
}

func newReloader(s *supervisor) *reloader {
	return &reloader{s: s, current: s.config, refused: watch.NewSignal()}
}

// begin registers the services of the configuration.
func (r *reloader) begin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.s.publishIsolation(r.current); err != nil { // Init scripts may have added variables.
		r.s.end(exitcode.Failed, "isolation cannot be enforced: "+err.Error())
		return
	}
	r.s.reportIsolation()
	specs, err := r.s.s6.Admit(r.current.Specs)
	if err != nil {
		r.report(err)
	}
	r.s.loop.Post(services.Apply{Specs: specs})
}

func (r *reloader) problem() error {
	if err := r.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

func (r *reloader) watch(ctx context.Context, watcher *watch.Watcher) {
	watcher.Run(ctx, watch.Job{
		Paths: r.paths, Ancestors: true, Access: r.access, Wake: r.refused, Settle: configSettle, Interval: configPoll,
		Look: func() bool {
			r.applyIfChanged()
			return r.problem() != nil
		},
	})
}

// paths returns all that the configuration is read from, or would be if it were there.
func (r *reloader) paths() []string {
	main := r.s.config.Sources().Main
	dropIns, _ := config.DropIns(main, r.access) // Reading the configuration reports it.
	return append(dropIns, main, config.DropInDir(main))
}

// applyIfChanged applies the files if they have changed. Refused ones are tried each time, because the fix
// may be elsewhere: a file's owner, a user that is added.
func (r *reloader) applyIfChanged() {
	r.mu.Lock()
	defer r.mu.Unlock()
	sources, err := r.read(r.access)
	if err == nil && r.problem() == nil && sources.Equal(r.current.Sources()) {
		return
	}
	for {
		time.Sleep(configSteady)
		before, failed := sources, err != nil
		if sources, err = r.read(r.accessWhole); (err != nil) == failed && sources.Equal(before) {
			break
		}
	}
	if err == nil {
		err = r.apply(sources)
	}
	if old := r.problem(); err == nil || old == nil || old.Error() != err.Error() {
		r.report(err)
	}
}

// reload applies the files now.
func (r *reloader) reload() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	sources, err := r.read(r.accessWhole)
	if err == nil {
		err = r.apply(sources)
	}
	r.report(err)
	return err
}

func (r *reloader) report(err error) {
	if err != nil {
		r.refusal.Store(&err)
		r.refused.Send()
		r.s.journal.Reload("the edited configuration was not applied: "+err.Error(), true)
		return
	}
	r.refusal.Store(nil)
	r.s.journal.Reload("the configuration was reloaded", false)
}

func (r *reloader) read(access config.Access) (config.Sources, error) {
	sources := r.current.Sources()
	return config.Read(sources.Main, sources.HasMain(), access)
}

func (r *reloader) access(path string, read func() error) error {
	if privilege.Writable(path, r.s.user) {
		return read()
	}
	return privilege.AsRoot(read)
}

// accessWhole is for files that are about to be applied. Half a file may be valid, and lack services or their `user`.
func (r *reloader) accessWhole(path string, read func() error) error {
	return r.access(path, func() error {
		if safefile.HasWriter(path) {
			return fmt.Errorf("use %s while a program has it open for writing; it is applied when that has finished", path)
		}
		return read()
	})
}

func (r *reloader) apply(sources config.Sources) error {
	parsed, err := parseConfig(sources)
	if err != nil {
		return err
	}
	if err := r.current.NeedsRestart(parsed); err != nil {
		return err
	}
	next, err := parsed.Resolve(r.s.user)
	if err != nil {
		return err
	}
	specs, err := r.s.s6.Admit(next.Specs)
	if err != nil {
		return err
	}
	// A new policy has running sandboxes judged again, which must see the new defaults.
	if r.s.runDir != nil && !maps.Equal(next.Terminal, r.current.Terminal) {
		if err := r.s.runDir.publishDefaults(next.Terminal); err != nil {
			return err
		}
	}
	if err := r.s.publishIsolation(next); err != nil {
		return err
	}
	if r.s.runDir != nil && next.Site() != r.current.Site() {
		if err := r.s.runDir.publishSite(next.Site()); err != nil {
			return err
		}
	}
	edit := services.Apply{Specs: slices.Clone(specs), Remove: slices.DeleteFunc(removed(r.current.Specs, next.Specs), r.s.s6.Owns)}
	if r.s.gateways != nil {
		r.s.gateways.Reconfigure(next.Gateway, next.SandboxServer, edit)
	} else {
		r.s.loop.Post(edit)
	}
	r.s.configureOwnLog(next.Logs)
	r.current = next
	return nil
}

func removed(old, next []*services.Spec) []string {
	kept := make(map[string]bool, len(next))
	for _, spec := range next {
		kept[spec.Name] = true
	}
	var names []string
	for _, spec := range old {
		if !kept[spec.Name] {
			names = append(names, spec.Name)
		}
	}
	return names
}
