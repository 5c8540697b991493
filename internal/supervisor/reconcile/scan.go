package reconcile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/supervisor/watch"
	"hermes-supervisor/internal/sys/privilege"
)

// Watch follows the profile folders that appear and vanish, and saves what the disk has refused or lost, until ctx ends.
func (g *Gateways) Watch(ctx context.Context, watcher *watch.Watcher) {
	watcher.Run(ctx, watch.Job{
		Paths: g.watched, Look: g.look, Wake: g.wake, Settle: 50 * time.Millisecond, Interval: time.Second,
		Access: func(_ string, use func() error) error { return g.disk.Do(use) },
	})
}

func (g *Gateways) watched() []string {
	if len(g.names(func(gw *gateway) bool { return gw.paused })) == 0 {
		return []string{g.Volume.Dir()}
	}
	return []string{g.Volume.Dir(), filepath.Join(string(g.Volume), profiles.PauseFolder)}
}

// look reports whether anything is left that no event will announce.
func (g *Gateways) look() (again bool) {
	differed, err := g.scan() // A folder that cannot be listed changes nothing, and doctor names it.
	g.saveAgain()
	pausesSaved := g.savePauses()
	return differed || err != nil || !pausesSaved || len(g.names(func(gw *gateway) bool { return gw.unsaved })) > 0 || g.hasLinks()
}

// hasLinks reports whether a profile may be a link, whose target comes and goes with no event in the folder.
func (g *Gateways) hasLinks() bool {
	var entries []fs.DirEntry
	_ = g.disk.Do(func() (err error) { // The scan has failed too.
		entries, err = os.ReadDir(g.Volume.Dir())
		return err
	})
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Type() == fs.ModeSymlink })
}

// Scan registers new profiles, down, and begins to remove the gateways of those that are gone.
// It passes over a profile that is being operated on.
func (g *Gateways) Scan() error {
	_, err := g.scan()
	return err
}

// scan also reports whether the folders differed from the gateways. They may still do so.
func (g *Gateways) scan() (differed bool, err error) {
	if err := g.Standby(); err != nil {
		return false, err
	}
	var names []string
	err = g.disk.Do(func() (err error) {
		names, _, err = g.Volume.List()
		return err
	})
	if err != nil {
		return false, err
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
	return len(added)+len(gone) > 0, nil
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
