package reconcile

import (
	"os"
	"testing"
	"time"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/watch"
	"hermes-supervisor/internal/testutil/check"
)

func TestLookingEndsWhenNothingIsLeftToDo(t *testing.T) {
	f := newFixture(t)
	check.Equal(t, f.look(), false)

	release, err := f.Hold(t.Context(), "coder")
	f.must(err)
	check.Equal(t, f.look(), true)
	release()
	f.must(f.Pause(t.Context(), "coder", true))
	check.Equal(t, f.look(), false)

	f.must(os.Symlink("nowhere", f.Volume.At("linked").Home))
	check.Equal(t, f.look(), true)
}

func TestWatchMendsARemovedPauseAndARefusedIntent(t *testing.T) {
	f := newFixture(t)
	f.writeTimeout = time.Second / 4
	go f.Watch(t.Context(), watch.New(t.Context()))

	f.disk.stall.Lock()
	f.askUnsaved(services.ActionDown)
	f.disk.stall.Unlock()
	check.Eventually(t, "the intent is saved", func() bool { return !f.Unsaved("coder") })

	_ = f.Pause(t.Context(), "coder", true) // It holds even if this disk is too slow for the timeout.
	for range 2 {
		f.must(f.Volume.RecordPause("coder", false))
		check.Eventually(t, "the pause is on record again", func() bool { return f.Volume.Paused("coder") })
	}
}
