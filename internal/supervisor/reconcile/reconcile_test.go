package reconcile

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
)

// stallingDisk holds every job for as long as stall is locked.
type stallingDisk struct{ stall sync.RWMutex }

func (d *stallingDisk) Go(job func()) {
	go func() { _ = d.Do(func() error { job(); return nil }) }()
}

func (d *stallingDisk) Do(job func() error) error {
	d.stall.RLock()
	defer d.stall.RUnlock()
	return job()
}

// fixture is a volume with the profile coder, whose processes start and end the moment they are told to.
type fixture struct {
	*Gateways
	t     *testing.T
	disk  *stallingDisk
	coder profiles.Profile
}

func template(enabled bool) Template {
	return func(string, string) services.Spec {
		return services.Spec{
			Enabled: enabled, Process: services.Process{Command: []string{"gateway"}},
			Ready: services.Ready{NotifyFD: 3}, Stop: services.Stop{Timeout: time.Hour},
		}
	}
}

// newFixture has booted, and an operator has started coder.
func newFixture(t *testing.T) *fixture {
	f := beforeBoot(t)
	f.Restore()
	f.must(f.ask(services.ActionUp))
	return f
}

func beforeBoot(t *testing.T) *fixture {
	volume, loop := profiles.Volume(t.TempDir()), services.NewLoop()
	go loop.Run(t.Context(), func(effect services.Effect) {
		switch e := effect.(type) {
		case services.Spawn:
			go func() {
				loop.Post(services.Spawned{Run: e.Run, PID: os.Getpid()})
				loop.Post(services.Checked{Run: e.Run})
			}()
		case services.Cancel:
			go loop.Post(services.Exited{Run: e.Run})
		}
	})
	f := &fixture{t: t, disk: new(stallingDisk), coder: volume.At("coder"), Gateways: New(Options{
		Volume: volume, Loop: loop, Log: zerolog.Nop(), Template: template(true), ServerTemplate: noServer, AwaitLogClosed: func(context.Context, string) {},
	})}
	f.Gateways.disk = f.disk
	f.must(os.MkdirAll(f.coder.Home, 0o755))
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) ask(action services.Action) error {
	_, err := f.Do(f.t.Context(), "coder", services.Want{Action: action, Reason: "asked"}, true)
	return err
}

func (f *fixture) askUnsaved(action services.Action) {
	f.t.Helper()
	if _, unsaved := errors.AsType[*UnsavedError](f.ask(action)); !unsaved {
		f.t.Fatal("it did not say that the intent was not saved")
	}
}

func (f *fixture) await(state services.State) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	_, err := f.Loop.Await(ctx, paths.GatewayService("coder"), func(s services.Status) bool { return s.State == state })
	f.must(err)
}

// awaitStopSaved waits until the stop is in desired_state, and nothing is left to be written.
func (f *fixture) awaitStopSaved() {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); len(f.names(func(gw *gateway) bool { return gw.open })) > 0; time.Sleep(time.Millisecond) {
		if f.saveAgain(); time.Now().After(deadline) {
			f.t.Fatal("the intent was never saved")
		}
	}
	if plan := f.coder.Plan(true); plan.Prior != profiles.Stopped || f.coder.IntentUnsettled() {
		f.t.Errorf("the next boot would find %+v", plan)
	}
}

func TestOnADiskThatHangsCommandsActAndTheLastOneIsSavedLater(t *testing.T) {
	f := newFixture(t)
	f.writeTimeout = 20 * time.Millisecond
	f.disk.stall.Lock()
	f.askUnsaved(services.ActionRestart)
	f.await(services.Running)
	f.askUnsaved(services.ActionDown)
	f.await(services.Stopped)

	f.writeTimeout = time.Minute
	f.disk.stall.Unlock()
	f.awaitStopSaved()
}

func TestAStopThatWasNotSavedOutlastsADeleteThatFails(t *testing.T) {
	f := newFixture(t)
	f.writeTimeout = 20 * time.Millisecond
	f.disk.stall.Lock()
	f.askUnsaved(services.ActionDown)
	f.writeTimeout = time.Minute
	// From here on the disk answers, with an error: no file can be made in /proc.
	f.must(os.Rename(f.coder.Home, f.coder.Home+".away"))
	f.must(os.Symlink("/proc/self", f.coder.Home))
	f.disk.stall.Unlock()

	release, err := f.Hold(t.Context(), "coder")
	f.must(err)
	f.must(os.Remove(f.coder.Home))
	f.must(os.Rename(f.coder.Home+".away", f.coder.Home))
	release()
	if status, err := f.Loop.Status(paths.GatewayService("coder")); err != nil || status.WantedUp {
		t.Fatalf("it is wanted up again: %+v, %v", status, err)
	}
	f.awaitStopSaved()
}

func TestDisablingTheTemplateStopsAGatewayThatAnOperatorStarted(t *testing.T) {
	f := newFixture(t)
	f.Reconfigure(template(false), noServer, services.Apply{})
	f.await(services.Stopped)
	if !f.coder.Plan(false).Start {
		t.Error("the edit changed the intent")
	}
	f.Reconfigure(template(true), noServer, services.Apply{})
	f.await(services.Running)
}

func TestProfilesThatTheBootCouldNotListAreRestoredLater(t *testing.T) {
	f := beforeBoot(t)
	f.must(f.coder.SettleIntent(true))
	dir := f.Volume.Dir()
	f.must(os.Rename(dir, dir+".away"))
	f.must(os.WriteFile(dir, nil, 0o644))
	f.Restore()
	f.must(errors.Join(os.Remove(dir), os.Rename(dir+".away", dir)))
	f.must(f.Scan())
	f.await(services.Running)

	f.must(f.Scan())
	late := f.Volume.At("late")
	f.must(errors.Join(os.Mkdir(late.Home, 0o755), late.SettleIntent(true), f.Scan()))
	if status, err := f.Loop.Status(paths.GatewayService("late")); err != nil || status.WantedUp {
		t.Errorf("a folder that appears afterwards must stay down: %+v, %v", status, err)
	}
}

func TestAGatewayIsToldItsProfileAndThatItIsSupervised(t *testing.T) {
	spec := Spec(template(true), "/data", "/run/hermes", "coder")
	process := spec.Process
	want := []string{
		"HERMES_HOME=/data/profiles/coder", "HERMES_PROFILE=coder", "HERMES_STOP_TIMEOUT=" + spec.Stop.Timeout.String(),
		"HERMES_SUPERVISED_CHILD=1", "HERMES_S6_SUPERVISED_CHILD=1", "HERMES_GATEWAY_EXTERNAL_SUPERVISOR=1",
	}
	if !slices.Equal(process.Env, want) || process.Dir != "/data/profiles/coder" {
		t.Errorf("got %+v", process)
	}
}

func TestALookAtAGatewayBeforeTheRestoreDoesNotStartIt(t *testing.T) {
	f := beforeBoot(t)
	f.must(f.coder.RecordIntent(true))
	f.must(f.Find(t.Context(), "coder"))
	if status := f.status("coder"); status.WantedUp {
		t.Fatalf("it is %s: %s", status.State, status.Reason)
	}
	f.Restore()
	f.await(services.Running)
}
