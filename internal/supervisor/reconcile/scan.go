package reconcile

import (
	"context"
	"errors"
	"sync"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/supervisor/watch"
	"hermes-supervisor/internal/sys/privilege"
)

// Watch follows the profile folders that appear and vanish, until ctx ends.
func (g *Gateways) Watch(ctx context.Context, watcher *watch.Watcher) {
	watcher.Run(ctx, []string{g.Volume.Dir()}, time.Second, func() {
		_ = g.Scan() // A folder that cannot be listed changes nothing, and doctor names it.
		g.saveAgain()
		g.savePauses()
	})
}

// Scan registers new profiles, down, and begins to remove the gateways of those that are gone.
// It passes over a profile that is being operated on.
func (g *Gateways) Scan() error {
	if err := g.Standby(); err != nil {
		return err
	}
	var names []string
	err := g.disk.Do(func() (err error) {
		names, _, err = g.Volume.List()
		return err
	})
	if err != nil {
		return err
	}
	added, gone := g.compare(names)
	var adopted sync.WaitGroup
	for _, name := range added {
		if gw := g.tryLockProfile(name); gw != nil {
			adopted.Add(1)
			g.disk.Go(func() {
				defer adopted.Done()
				defer g.unlockProfile(gw)
				_ = g.adopt(gw) // It has vanished again.
			})
		}
	}
	adopted.Wait() // A folder that was renamed is known by its old name, which must still be registered.
	for _, name := range gone {
		if gw := g.tryLockProfile(name); gw != nil {
			go g.abandon(gw)
		}
	}
	g.locked(func() { g.unlisted = g.unlisted && len(added) > 0 }) // Another scan may be at one of them.
	return nil
}

// compare sorts out the names that are on disk but not registered, and the other way round.
func (g *Gateways) compare(onDisk []string) (added, gone []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closing {
		return nil, nil
	}
	g.scans++
	for _, name := range onDisk {
		if gw := g.gateways[name]; gw != nil && gw.spec != nil {
			gw.seen = g.scans
		} else if name != g.Unsupervised {
			added = append(added, name)
		}
	}
	for name, gw := range g.gateways {
		if gw.spec != nil && gw.seen != g.scans {
			gone = append(gone, name)
		}
	}
	return added, gone
}

// adopt registers a profile that the boot did not see. The caller holds the profile's lock, and is a disk worker.
func (g *Gateways) adopt(gw *gateway) error {
	if _, err := g.Volume.Get(gw.profile.Name); err != nil || g.registered(gw) {
		return err
	}
	if advice := privilege.ChownAdvice(gw.profile.Home); advice != "" {
		g.Log.Warn().Str("profile", gw.profile.Name).Msg("its gateway will not be able to write: " + advice)
	}
	var unlisted bool
	g.locked(func() { unlisted = g.unlisted })
	if unlisted || g.Restoring() {
		g.restore(gw)
		return nil
	}
	oldName := g.noteFolder(gw)
	g.locked(func() { gw.paused = gw.paused || g.pausedLocked(oldName) })
	g.recallPause(gw)
	g.locked(func() { gw.running, gw.open, gw.unsaved, gw.renamed = false, false, false, oldName != "" })
	switch {
	case oldName != "":
		g.register(gw, "renamed from "+oldName+", whose gateway ends first")
		go g.followRename(oldName, gw.profile.Name)
	case gw.profile.Plan(false).Start:
		g.register(gw, "not started since the profile appeared; its files say that it ran, so the next boot starts it unless it is stopped")
	default:
		g.register(gw, "not started since the profile appeared")
	}
	return nil
}

// abandon removes the gateway of a profile that is gone, after looking once more.
func (g *Gateways) abandon(gw *gateway) {
	defer g.unlockProfile(gw)
	err := g.disk.Do(func() error {
		_, err := g.Volume.Get(gw.profile.Name)
		return err
	})
	if _, gone := errors.AsType[*profiles.UnknownError](err); gone && g.registered(gw) {
		g.locked(func() { gw.open = false }) // A folder that takes its name meanwhile has an intent of its own.
		g.unregister(gw, "its profile's folder is gone")
	}
}
