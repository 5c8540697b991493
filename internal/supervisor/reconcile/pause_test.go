package reconcile

import (
	"errors"
	"testing"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
)

func (f *fixture) wantPaused() {
	f.t.Helper()
	if _, refused := errors.AsType[*profiles.PausedError](f.ask(services.ActionUp)); !refused {
		f.t.Fatal("a paused profile's gateway could be started")
	}
	if status, err := f.Loop.Status("gateway-coder"); err != nil || status.WantedUp {
		f.t.Fatalf("a paused profile's gateway is %+v, %v", status, err)
	}
}

func TestOnlyResumeEndsAPause(t *testing.T) {
	f := newFixture(t)
	f.must(f.Pause(t.Context(), "coder", true))
	f.wantPaused()

	f.must(f.Volume.RecordPause("coder", false))
	release, err := f.Hold(t.Context(), "coder")
	f.must(err)
	release()
	f.Reconfigure(template(false), noServer, services.Apply{})
	f.Reconfigure(template(true), noServer, services.Apply{})
	f.wantPaused()
	if f.savePauses(); !f.Volume.Paused("coder") {
		t.Error("the record was not written again")
	}

	f.must(f.Resume(t.Context(), "coder"))
	f.await(services.Running)
	if f.Volume.Paused("coder") {
		t.Error("the next boot would find it paused")
	}
}

func TestABootKeepsAPauseAndTheIntentBehindIt(t *testing.T) {
	f := beforeBoot(t)
	f.must(errors.Join(f.coder.RecordIntent(true), f.Volume.RecordPause("coder", true)))
	f.Restore()
	f.wantPaused()
	f.must(f.Resume(t.Context(), "coder"))
	f.await(services.Running)
}
