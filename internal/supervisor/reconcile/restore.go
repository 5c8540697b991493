package reconcile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
)

const (
	// ownRetry is how often a supervisor on standby asks for the volume.
	ownRetry = 250 * time.Millisecond
	// restoreTimeout is how long a restore waits for profiles whose disk does not answer.
	restoreTimeout = 5 * time.Second
)

// TryOwn takes the volume if it is free. While another supervisor has it, it returns a
// *profiles.HeldError, with which operations are refused too.
func (g *Gateways) TryOwn() error {
	ownership, err := g.Volume.TryOwn()
	if _, held := errors.AsType[*profiles.HeldError](err); held || err == nil {
		g.locked(func() { g.ownership, g.standby = ownership, err })
	}
	return err
}

// AwaitOwnership calls TryOwn until it succeeds or ctx ends.
func (g *Gateways) AwaitOwnership(ctx context.Context) error {
	for g.TryOwn() != nil {
		select {
		case <-time.After(ownRetry):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Standby returns why the volume is not ours, or nil when it is.
func (g *Gateways) Standby() (err error) {
	g.locked(func() { err = g.standby })
	return err
}

// Restoring reports whether the volume is ours and its gateways are not all registered yet.
func (g *Gateways) Restoring() (is bool) {
	g.locked(func() { is = g.restoring && g.standby == nil })
	return is
}

// Restore registers every profile and starts those whose intent says so.
func (g *Gateways) Restore() {
	defer g.locked(func() { g.restoring = false })
	if g.Unsupervised != "" {
		g.Loop.Post(services.PauseProfile{Profile: g.Unsupervised, Paused: g.Volume.Paused(g.Unsupervised)})
		g.registerServer(g.Unsupervised, true)
	}
	g.locked(func() { g.restoreBegun = true })
	names, _, err := g.Volume.List()
	if err != nil {
		g.locked(func() { g.unlisted = true })
		g.Log.Error().Err(err).Msg("the profiles are restored once they can be listed")
	}
	results := make(chan profiles.BootEntry, len(names))
	pending := 0
	for _, name := range names {
		if name == g.Unsupervised {
			continue
		}
		pending++
		if gw := g.tryLockProfile(name); gw != nil {
			g.disk.Go(func() { results <- g.restoreAtBoot(gw) })
			continue
		}
		go func() { // After a takeover, an operator's command can get there first.
			if gw, err := g.lockProfile(context.Background(), name); err == nil {
				g.disk.Go(func() { results <- g.restoreAtBoot(gw) })
			}
		}()
	}
	entries := collect(results, pending)
	if missing := pending - len(entries); missing > 0 {
		g.Log.Warn().Int("profiles", missing).Msg("the folders of some profiles do not answer; each is restored when it does")
	}
	slices.SortFunc(entries, func(a, b profiles.BootEntry) int { return strings.Compare(a.Profile, b.Profile) })
	if err := g.Volume.AppendBootLog(entries); err != nil {
		g.Log.Warn().Err(err).Msg("cannot write the boot log")
	}
}

func (g *Gateways) restoreAtBoot(gw *gateway) profiles.BootEntry {
	defer g.unlockProfile(gw)
	if g.registered(gw) {
		if gw.deferred != "" {
			g.register(gw, gw.deferred)
		}
		return profiles.BootEntry{Profile: gw.profile.Name, Decision: gw.profile.Plan(false)}
	}
	return profiles.BootEntry{Profile: gw.profile.Name, Decision: g.restore(gw)}
}

// collect takes count results, or as many as come before they stop coming.
func collect(results <-chan profiles.BootEntry, count int) []profiles.BootEntry {
	entries := make([]profiles.BootEntry, 0, count)
	for range count {
		select {
		case entry := <-results:
			entries = append(entries, entry)
		case <-time.After(restoreTimeout):
			return entries
		}
	}
	return entries
}

// restore registers a gateway as its files say. The caller holds the profile's lock, and is a disk worker.
func (g *Gateways) restore(gw *gateway) profiles.Decision {
	p := gw.profile
	g.noteFolder(gw)
	g.recallPause(gw)
	decision := p.Plan(g.Bootstrap && p.Name == profiles.Default)
	problems := []error{decision.Warning, p.RemoveStale()}
	g.locked(func() { gw.running, gw.open, gw.unsaved = false, false, false })
	reason := "never started"
	switch {
	case decision.Start:
		reason = "it was " + decision.Prior + " before"
		if decision.Prior == profiles.PriorNone || decision.Prior == profiles.PriorCorrupt {
			reason = "the default profile starts by itself"
		}
		problems = append(problems, g.remember(gw, true, p.RecordIntent(true)))
	case decision.Prior == profiles.Stopped:
		reason = "it was stopped before"
		if p.IntentUnsettled() {
			problems = append(problems, p.SettleIntent(false))
		}
		if p.Name == profiles.Default {
			g.Log.Info().Msg("the default profile's gateway was stopped, and stays down; start it with: hermes gateway start")
		}
	case decision.Prior == profiles.PriorCorrupt:
		reason = "its gateway_state.json could not be read"
	case decision.Prior != profiles.PriorNone:
		reason = "it last said that it was " + decision.Prior
	}
	for _, problem := range problems {
		if problem != nil {
			g.Log.Warn().Str("profile", p.Name).Msg(problem.Error())
		}
	}
	g.register(gw, reason)
	decision.Start = decision.Start && !g.Paused(p.Name)
	return decision
}
