package supervisor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/logs"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/launch"
	"hermes-supervisor/internal/supervisor/reaper"
	"hermes-supervisor/internal/supervisor/reconcile"
	"hermes-supervisor/internal/supervisor/server"
	"hermes-supervisor/internal/supervisor/server/journal"
	"hermes-supervisor/internal/supervisor/watch"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/version"
)

// restoreHeadStart is how long the control socket's first answers wait for the gateways to be
// registered, so that a command given right after `docker run` sees them all.
const restoreHeadStart = 2 * time.Second

// fewServices fit the descriptor table that a process starts with, and a thousand fit manyDescriptors.
const fewServices, manyDescriptors = 20, 4096

// prepare does all that needs root's rights over files, and then gives them up. It starts no process.
func (s *supervisor) prepare(args []string) (err error) {
	if s.config, s.user, err = load(); err != nil {
		return err
	}
	s.mode = chooseMode(args, s.config.Config)
	s.s6 = newOverlay(s.config, s.user, s.mode, s.log)
	s.log, s.mode.command = s.s6.Logger(), s.s6.Command(s.mode.command)
	if s.hasServices() {
		if err := privilege.CheckSignals(s.user); err != nil {
			return err
		}
	}
	if err := s.prepareRunDir(); err != nil {
		return err
	}
	if dir := s.config.DataDir; dir != "" {
		if _, held, _ := profiles.Volume(dir).Owner(); !held { // What cannot be asked is not held.
			warnings, err := privilege.PrepareVolume(dir, s.user)
			for _, warning := range warnings {
				s.log.Warn().Msg(warning)
			}
			if err != nil {
				return err
			}
		}
	}
	// What the service user can write has just changed, if the volume was not that user's before.
	if s.config, err = s.config.Resolve(s.user); err != nil {
		return err
	}
	if err := s.prepareOverlay(); err != nil {
		return err
	}
	return privilege.Confine(s.user)
}

func (s *supervisor) prepareRunDir() (err error) {
	if s.runDir, err = claimRunDir(); err != nil {
		// A command on its own needs no run folder, and an init must not fail for want of one.
		s.runDir = nil
		if !s.hasServices() {
			return nil
		}
		if s.config.HasGateway() || errors.Is(err, errRunning) {
			return err
		}
		s.log.Warn().Msgf("there is no control socket: %v", err)
		return nil
	}
	if !s.mode.alone {
		if s.listener, err = s.runDir.listen(s.user, s.s6.Active()); err != nil {
			return err
		}
	}
	if s.config.HasGateway() {
		if err := s.runDir.makeUserFolders(s.user); err != nil {
			return err
		}
	}
	// The shim waits for the identity, so it comes last.
	return errors.Join(s.runDir.publishSite(s.config.Site()), publish(s.runDir.Identity(), s.user.Encode()))
}

// start starts the loop and, unless the command runs alone, the services and the gateways.
func (s *supervisor) start(ctx context.Context) (err error) {
	s.loop, s.outputs, s.journal = services.NewLoop(), launch.NewOutputs(s.hub), journal.New(s.log)
	if s.launcher, err = launch.New(s.loop, s.reaper, s.outputs, s.log, s.environment); err != nil {
		return err
	}
	go s.loop.Run(context.WithoutCancel(ctx), s.perform) // It answers until the process ends.
	s.restored = make(chan struct{})
	if s.mode.alone {
		close(s.restored)
		s.s6.Boot(ctx, s.loop, func() {}, s.end)
		return nil
	}
	if s.hasServices() {
		s.log.Info().Msgf("hermes-supervisor %s starts; the service user is %s (uid %d)", version.Version, s.user.Name, s.user.UID)
	}

	// Not for a small init, whose exit would have to wait for it.
	if s.config.HasGateway() || len(s.config.Specs) > fewServices {
		go reaper.ReserveDescriptors(manyDescriptors)
	}

	watcher := watch.New(ctx)
	var held error
	if s.config.HasGateway() {
		s.gateways = s.newGateways()
		if held = s.gateways.TryOwn(); held != nil && (s.gateways.Standby() == nil || s.mode.unsupervised) {
			return held
		}
	}
	if held == nil {
		s.allowLogFiles()
	}
	s.reloader = newReloader(s)
	s.s6.Boot(ctx, s.loop, func() {
		s.reloader.begin()
		s.startGateways(ctx, watcher, held)
		go s.reloader.watch(ctx, watcher)
	}, s.end)
	go s.serve()
	return nil
}

// hasServices reports whether there is more to do than to run a command.
func (s *supervisor) hasServices() bool {
	return !s.mode.alone && (s.config.HasGateway() || len(s.config.Specs) > 0 || s.s6.Active())
}

// startGateways restores the gateways, now or once whoever has held the volume lets it go.
func (s *supervisor) startGateways(ctx context.Context, watcher *watch.Watcher, held error) {
	switch {
	case s.gateways == nil:
		close(s.restored)
	case held == nil:
		go func() {
			s.gateways.Restore()
			close(s.restored)
			s.gateways.Watch(ctx, watcher)
		}()
	default:
		s.log.Warn().Msgf("no gateway starts here for now: %v", held)
		close(s.restored)
		go s.takeOver(ctx, watcher)
	}
}

func (s *supervisor) newGateways() *reconcile.Gateways {
	options := reconcile.Options{
		Volume: profiles.Volume(s.config.DataDir), RunDir: s.runDir.RunDir, Loop: s.loop, Log: s.log,
		Template: s.config.Gateway, ServerTemplate: s.config.SandboxServer,
		AwaitLogClosed: s.outputs.AwaitClosed, Bootstrap: s.mode.bootstrap,
	}
	if s.mode.unsupervised {
		options.Unsupervised = profiles.Default
	}
	return reconcile.New(options)
}

func (s *supervisor) takeOver(ctx context.Context, watcher *watch.Watcher) {
	if s.gateways.AwaitOwnership(ctx) != nil {
		return
	}
	s.allowLogFiles()
	s.log.Info().Msg("the volume is free: taking over its gateways")
	s.gateways.Restore()
	s.gateways.Watch(ctx, watcher)
}

func (s *supervisor) allowLogFiles() {
	s.outputs.AllowFiles()
	s.configureOwnLog(s.config.Logs)
}

func (s *supervisor) configureOwnLog(limits services.Logs) {
	if s.logRoot != "" && (s.gateways == nil || s.gateways.Standby() == nil) {
		s.ownLog.Configure(logs.Options{Dir: paths.SupervisorLogs(s.logRoot), MaxSizeMB: limits.MaxSizeMB, Keep: limits.Keep})
	}
}

func (s *supervisor) serve() {
	if !s.s6.Booting() { // An init script that calls a command comes before the gateways.
		select {
		case <-s.restored:
		case <-time.After(restoreHeadStart):
		}
	}
	// Reading the configuration and starting everything leaves garbage that would stay for minutes.
	time.AfterFunc(time.Second, func() {
		runtime.GC() // A pool's buffers last through one collection.
		debug.FreeOSMemory()
	})
	if s.listener == nil {
		return
	}
	server := &server.Server{
		Loop: s.loop, Outputs: s.outputs, Journal: s.journal, Gateways: s.gateways, UID: s.user.UID, Since: s.since,
		Volume: profiles.Volume(cmp.Or(s.config.DataDir, os.Getenv("HERMES_HOME"))),
		Reload: s.reloader.reload, ConfigError: s.reloader.problem, S6: s.s6, Halt: s.halt,
		Shutdown: func(code int) { s.end(code, "it was asked to through the control socket") },
	}
	s.reportReady()
	// Serve itself waits out a lack of descriptors.
	s.log.Error().Msgf("the control socket has failed: %v", server.Serve(s.listener))
}

// environment is what every child inherits: our own with what init scripts have added, and where things are.
func (s *supervisor) environment() []string {
	var ours []string
	if dir := s.config.DataDir; dir != "" {
		ours = append(ours, "HERMES_HOME="+dir, "SUPERVISOR_DATA_DIR="+dir)
	}
	if s.runDir != nil && s.runDir.RunDir != paths.UsualRunDir {
		ours = append(ours, "SUPERVISOR_RUN_DIR="+string(s.runDir.RunDir))
	}
	inherited := slices.Clone(s.s6.Environment())
	if inherited == nil {
		inherited = os.Environ()
	}
	inherited = slices.DeleteFunc(inherited, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(ours, func(own string) bool { return strings.HasPrefix(own, name+"=") })
	})
	return append(inherited, ours...)
}

// perform carries out one effect of the state machine. It runs in the loop.
func (s *supervisor) perform(effect services.Effect) {
	switch e := effect.(type) {
	case services.Note:
		s.journal.Note(e)
	case services.GiveUp:
		s.end(e.Code, "the essential service "+e.Name+" failed")
	case services.Quiet:
		close(s.quiet)
	default:
		s.launcher.Perform(effect)
		s.s6.Follow(effect)
	}
}
