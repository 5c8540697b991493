package overlay

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"hermes-supervisor/internal/s6/folders"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/exitcode"
)

// The container's exit codes when S6_BEHAVIOUR_IF_STAGE2_FAILS stops it. They are s6-rc's.
const (
	codeFailed   = 1
	codeTimedOut = 2
)

// plan is what is read before cont-init.d runs. The rest is read later, because init scripts
// often add to services.d or remove from it.
type plan struct {
	scripts, rc folders.Set
}

func (o *Overlay) readPlan() (*plan, error) {
	rc, graph := folders.Set{}, new(folders.Graph)
	if !o.Alone {
		rc, graph = o.reader.RC()
	}
	p := &plan{scripts: o.claim(o.reader.InitScripts()), rc: o.claim(rc)}
	if err := o.report(slices.Concat(p.scripts.Problems, p.rc.Problems)); err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.graph = graph
	return p, nil
}

// boot is one run through the stages.
type boot struct {
	*Overlay
	// end stops the container.
	end func(code int, reason string)
}

// Boot begins the stages. It calls startOwn when the configuration's services may start: at once,
// unless the image has init scripts. end is how it stops the container.
func (o *Overlay) Boot(ctx context.Context, loop *services.Loop, startOwn func(), end func(code int, reason string)) {
	if o.loop = loop; !o.active {
		if o.tools != "" {
			o.onDisk(o.makeRunFolders)
		}
		close(o.booted)
		close(o.released)
		o.yieldToStarts(ctx)
		startOwn()
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	b := boot{o, func(code int, reason string) {
		cancel()
		end(code, reason)
	}}
	release := sync.OnceFunc(func() { close(o.released) })
	go func() {
		defer cancel()
		defer release()
		defer close(o.booted)
		if limit := o.reader.BootLimit; limit > 0 {
			defer time.AfterFunc(limit, func() {
				b.failed(codeTimedOut, fmt.Sprintf("the services were not up after %s (S6_CMD_WAIT_FOR_SERVICES_MAXTIME)", limit))
				release()
			}).Stop()
		}
		if err := b.run(ctx, startOwn); err != nil && ctx.Err() == nil && exitcode.Code(err) == exitcode.BadConfig {
			for line := range strings.Lines(err.Error()) {
				o.Log.Error().Msg(strings.TrimSpace(line))
			}
			b.end(exitcode.BadConfig, "the s6 folders have a mistake")
		}
	}()
}

// Booting reports whether stages are still to come.
func (o *Overlay) Booting() bool {
	select {
	case <-o.booted:
		return false
	default:
		return true
	}
}

// Await waits until the container's command may start. It is false if that is because the time
// for the boot is up.
func (o *Overlay) Await(ctx context.Context) bool {
	select {
	case <-o.released:
	case <-ctx.Done():
	}
	return !o.Booting()
}

// Flush waits until each registered service has its entry in the scan folder.
func (o *Overlay) Flush() {
	if o.tools != "" {
		_ = o.disk.Do(func() error { return nil })
	}
}

func (b boot) run(ctx context.Context, startOwn func()) (err error) {
	p := b.early
	if p == nil {
		if err := b.runScripts(ctx, b.claim(b.reader.HookScript()), true); err != nil {
			return err
		}
		if p, err = b.readPlan(); err != nil {
			return err
		}
	}
	b.register(p.rc, "the user bundle has not started it")
	if early := b.graph.Needed(b.graph.BeforeInit); len(early) > 0 {
		failures, err := b.awaitUp(ctx, b.want(early, true, "it comes before cont-init.d"))
		if err = b.checkStage(ctx, failures, err); err != nil {
			return err
		}
	}
	if err := b.runScripts(ctx, p.scripts, false); err != nil {
		return err
	}
	b.loadEnvironment()
	finish := b.claim(b.reader.FinishScripts())
	if err := b.report(finish.Problems); err != nil {
		return err
	}
	b.register(finish, "it is in cont-finish.d")
	if b.Alone {
		return nil
	}
	b.yieldToStarts(ctx)
	startOwn()
	return b.startServices(ctx)
}

// runScripts runs oneshots one by one, all of them even after a failure.
func (b boot) runScripts(ctx context.Context, set folders.Set, ownCode bool) error {
	if ownCode { // The problems of init scripts are reported with the plan.
		if err := b.report(set.Problems); err != nil {
			return err
		}
	}
	code, failures := codeFailed, []string(nil)
	for _, s := range set.Services {
		b.register(folders.Set{Services: []folders.Service{s}}, "the boot runs "+s.Source)
		status, err := b.loop.Await(ctx, s.Name, func(s services.Status) bool {
			return s.Up() || s.State == services.Failed || s.State == services.Stopped
		})
		if err != nil {
			return err
		}
		if status.State == services.Failed {
			if failures = append(failures, s.Source+" "+status.Reason); ownCode {
				code = status.LastExit.Code
			}
		}
	}
	if failures != nil {
		b.failed(code, strings.Join(failures, "; "))
	}
	return ctx.Err()
}

// startServices starts the user bundle, then services.d, then the late bundle. After a failure
// the rest is still registered, so that status says what it waits for.
func (b boot) startServices(ctx context.Context) error {
	first := b.bundle(folders.UserBundle)
	failures, err := b.awaitUp(ctx, b.want(first, true, "it is in the user bundle"))
	if err = b.checkStage(ctx, failures, err); err != nil {
		return err
	}
	legacy, err := b.startLegacy(first)
	if err != nil {
		return err
	}
	b.Scan(false)
	stalled := failures != nil
	if !stalled {
		failures, err = b.awaitLegacy(ctx, legacy)
		if err = b.checkStage(ctx, failures, err); err != nil {
			return err
		}
	}
	b.followLegacy(first, legacy)
	late := slices.DeleteFunc(b.bundle(folders.LateBundle), func(name string) bool { return slices.Contains(first, name) })
	specs := b.want(late, true, "it is in the user2 bundle")
	if stalled {
		return nil
	}
	failures, err = b.awaitUp(ctx, specs)
	return b.checkStage(ctx, failures, err)
}

func (b boot) bundle(name string) []string {
	members, _ := b.graph.Select(name) // Every graph has the two bundles of a boot.
	return b.graph.Needed(members)
}

func (b boot) startLegacy(after []string) ([]*services.Spec, error) {
	b.editMu.Lock()
	defer b.editMu.Unlock()
	set := b.reader.Legacy()
	for _, s := range set.Services {
		s.After = append(s.After, after...)
	}
	set = b.claim(set)
	if err := b.report(set.Problems); err != nil {
		return nil, err
	}
	b.registerFolders(set, "services.d")
	for _, s := range set.Services {
		if s.Listed {
			b.noteEntry(s.Name, s.Spec)
		}
	}
	return set.Specs(), nil
}

// awaitLegacy waits until each service has been started or, if the settings ask for it, is ready.
func (b boot) awaitLegacy(ctx context.Context, specs []*services.Spec) (failures []string, err error) {
	if b.reader.AwaitLegacy {
		// A logger is listed after its service, which waits for it.
		specs = slices.Clone(specs)
		slices.Reverse(specs)
		return b.awaitUp(ctx, specs)
	}
	for _, spec := range specs {
		if _, err := b.loop.Await(ctx, spec.Name, func(s services.Status) bool {
			return s.PID != 0 || s.CameUp || s.Failures > 0 || s.Blocked || !s.WantedUp
		}); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// followLegacy puts the services that depend on legacy-services after all that has come up so far.
func (b boot) followLegacy(after []string, legacy []*services.Spec) {
	after = slices.Clone(after)
	for _, spec := range legacy {
		if status, err := b.loop.Status(spec.Name); err == nil && status.CameUp {
			after = append(after, spec.Name)
		}
	}
	b.updateSpecs(b.graph.AfterLegacy, "", func(spec *services.Spec) { spec.After = slices.Concat(spec.After, after) })
}

// checkStage acts on the outcome of a stage, and returns an error if the boot is over.
func (b boot) checkStage(ctx context.Context, failures []string, err error) error {
	if err == nil && failures != nil {
		b.failed(codeFailed, strings.Join(failures, "; "))
		return ctx.Err()
	}
	return err
}

// failed does what S6_BEHAVIOUR_IF_STAGE2_FAILS says. The service's own failure is logged in any case.
func (b boot) failed(code int, reason string) {
	switch {
	case b.reader.OnFailure >= 2:
		b.Log.Error().Msg(reason + "; S6_BEHAVIOUR_IF_STAGE2_FAILS=2 stops the container")
		b.end(code, "the boot failed")
	case b.reader.OnFailure == 1:
		b.Log.Warn().Msg(reason + "; the boot goes on (S6_BEHAVIOUR_IF_STAGE2_FAILS=1)")
	}
}
