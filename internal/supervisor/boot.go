package supervisor

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/logs"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/heap"
	"hermes-supervisor/internal/supervisor/launch"
	"hermes-supervisor/internal/supervisor/reaper"
	"hermes-supervisor/internal/supervisor/schedules"
	"hermes-supervisor/internal/supervisor/server/journal"
	"hermes-supervisor/internal/supervisor/watch"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/version"
)

// fewServices fit the descriptor table that a process starts with, and a thousand fit manyDescriptors.
const fewServices, manyDescriptors = 20, 4096

// start starts the loop and, unless the command runs alone, the services and the gateways.
func (s *supervisor) start(ctx context.Context) (err error) {
	s.loop, s.outputs, s.journal = services.NewLoop(), launch.NewOutputs(s.hub), journal.New(s.log, s.earlierEvents...)
	s.earlierEvents = nil
	s.schedules = schedules.New(s.config.DataDir, s.log)
	if s.launcher, err = launch.New(s.loop, s.reaper, s.outputs, s.log, s.environment); err != nil {
		return err
	}
	s.launcher.Isolation = s.isolation
	go s.loop.Run(context.WithoutCancel(ctx), s.perform) // It answers until the process ends.
	go heap.Tend(ctx, time.Second)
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
	go s.serve(ctx, watcher)
	go schedules.FollowClock(ctx, func() { s.loop.Post(services.ClockSet{}) })
	return nil
}

// hasServices reports whether there is more to do than to run a command.
func (s *supervisor) hasServices() bool {
	return !s.mode.alone && (s.config.HasGateway() || len(s.config.Specs) > 0 || s.s6.Active())
}

func (s *supervisor) allowLogFiles() {
	s.outputs.AllowFiles()
	if s.config.DataDir != "" && s.hasServices() {
		s.journal.Keep(paths.Events(s.config.DataDir))
	}
	s.configureOwnLog(s.config.Logs)
}

func (s *supervisor) configureOwnLog(limits services.Logs) {
	if s.logRoot != "" && (s.gateways == nil || s.gateways.Standby() == nil) {
		s.ownLog.Configure(logs.Options{Dir: paths.SupervisorLogs(s.logRoot), MaxSizeMB: limits.MaxSizeMB, Keep: limits.Keep})
	}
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
	s.problems.Follow(effect)
	switch e := effect.(type) {
	case services.Note:
		s.journal.Note(e)
	case services.SaveRecord:
		s.schedules.Save(e.Name, e.Record)
	case services.GiveUp:
		s.end(e.Code, "the essential service "+e.Name+" failed")
	case services.Quiet:
		close(s.quiet)
	default:
		s.launcher.Perform(effect)
		s.s6.Follow(effect)
	}
}
