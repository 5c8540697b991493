package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
)

// UnsavedError says that a gateway was started or stopped, but the next boot will not know.
type UnsavedError struct {
	Profile string
	Cause   error
	// Fix, if set, says what to do.
	Fix string
}

func (e *UnsavedError) Error() string {
	fix := cmp.Or(e.Fix, "make room on the data volume or make it writable")
	if errors.Is(e.Cause, errDiskHangs) {
		fix = "bring its disk or file server back"
	}
	return fmt.Sprintf("the intent was not saved, so the next boot may undo this for %s: %v; %s, and it will be saved by itself", e.Profile, e.Cause, fix)
}

func (e *UnsavedError) Unwrap() error { return e.Cause }

// Unsaved reports whether a profile's intent is in memory only, because the disk has refused it.
func (g *Gateways) Unsaved(name string) (is bool) {
	g.locked(func() { is = g.gateways[name] != nil && g.gateways[name].unsaved })
	return is
}

// record saves an intent. The caller holds the profile's lock.
func (g *Gateways) record(gw *gateway, running bool) error {
	return g.remember(gw, running, g.write(gw, func() error { return gw.profile.RecordIntent(running) }))
}

// remember notes an intent, and how the attempt to save it ended.
func (g *Gateways) remember(gw *gateway, running bool, err error) error {
	g.locked(func() {
		gw.running, gw.open = running, true
		g.setUnsavedLocked(gw, err != nil)
	})
	if err == nil {
		return nil
	}
	unsaved := &UnsavedError{Profile: gw.profile.Name, Cause: err}
	if errors.Is(err, fs.ErrPermission) { // So the disk answers.
		unsaved.Fix = cmp.Or(privilege.ChownAdvice(gw.profile.Home), "give that file to the owner of "+gw.profile.Home+" with chown")
	}
	return unsaved
}

// setUnsavedLocked starts the retries at the first failure.
func (g *Gateways) setUnsavedLocked(gw *gateway, unsaved bool) {
	if unsaved && !gw.unsaved {
		g.wake.Send()
	}
	gw.unsaved = unsaved
}

// settle hands the intent back to desired_state. The caller holds the profile's lock, and the
// gateway has no process that could write over it.
func (g *Gateways) settle(gw *gateway) error {
	var open, running, warned bool
	g.locked(func() { open, running, warned = gw.open, gw.running, gw.unsaved })
	if !open {
		return nil
	}
	err := g.write(gw, func() error { return gw.profile.SettleIntent(running) })
	g.locked(func() {
		gw.open = err != nil
		g.setUnsavedLocked(gw, err != nil)
	})
	if err != nil && !warned {
		g.Log.Warn().Str("profile", gw.profile.Name).Err(err).Msg("cannot write desired_state back")
	}
	return err
}

// settleIfDown settles the intent of a gateway that is meant to be down and has ended.
func (g *Gateways) settleIfDown(gw *gateway) {
	var running bool
	g.locked(func() { running = gw.running })
	status, err := g.Loop.Status(paths.GatewayService(gw.profile.Name))
	if err == nil && !running && status.State == services.Stopped {
		_ = g.settle(gw) // It has logged the failure, and saveAgain retries.
	}
}

// saveAgain retries the intents that the disk refused.
func (g *Gateways) saveAgain() {
	for _, name := range g.names(func(gw *gateway) bool { return gw.unsaved }) {
		gw := g.tryLockProfile(name)
		if gw == nil {
			continue
		}
		var running bool
		g.locked(func() { running = gw.running })
		if g.registered(gw) && g.record(gw, running) == nil {
			g.Log.Info().Str("profile", name).Msg("its intent is saved now")
			g.settleIfDown(gw)
		}
		g.unlockProfile(gw)
	}
}

// Refuse makes every later operation fail, because the supervisor is shutting down.
func (g *Gateways) Refuse() { g.locked(func() { g.closing = true }) }

// Close settles every intent, once all gateways have ended. What it does not get to before ctx
// ends is still safe in .gateway-intent. The volume is let go when the process ends.
func (g *Gateways) Close(ctx context.Context) {
	var pending sync.WaitGroup
	for _, name := range g.names(func(gw *gateway) bool { return (gw.open || gw.paused) && gw.spec != nil }) {
		pending.Go(func() {
			if gw, err := g.lockProfile(ctx, name); err == nil {
				defer g.unlockProfile(gw)
				g.awaitOverdue(gw)
				_ = g.savePause(gw) // Pause has reported a disk that refuses it.
				_ = g.settle(gw)    // It has logged the failure.
			}
		})
	}
	done := make(chan struct{})
	go func() {
		pending.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// names lists the known profiles that match.
func (g *Gateways) names(match func(*gateway) bool) (names []string) {
	g.locked(func() {
		for name, gw := range g.gateways {
			if match(gw) {
				names = append(names, name)
			}
		}
	})
	return names
}
