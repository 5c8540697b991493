package main

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// settleTime is how long services run before anything but the boot is measured.
	settleTime = 3 * time.Second
	// gap lets one contender's work end before the next is timed.
	gap = 300 * time.Millisecond
	// idleSeconds is long enough for the one wake-up a minute that every Go program has.
	idleSeconds = 60
	// After a boot of more than slowBoot, supervisord has no second round. Only its memory is a target's measure, and that hardly varies.
	slowBoot = 10 * time.Second
)

// fleet is one supervisor with its services.
type fleet struct {
	setUp    setUp
	sleepers sleepers
	// failed keeps it out of all further steps.
	failed   bool
	bootTime time.Duration
	// These fields are set anew in each round.
	tree        *tree
	services    map[string]int
	supervision []int
}

// fleetRows names the rows that a round records. An empty name skips that measurement.
type fleetRows struct{ boot, memory, idle, restart, shutdown string }

func (b *bench) hundredServices(ctx context.Context) error {
	fleets, err := b.newFleets(100, b.contenders()...)
	if err != nil {
		return err
	}
	return b.fleetRounds(ctx, fleets, 5, fleetRows{"boot-100", "memory-100", "idle", "restart", "shutdown"})
}

func (b *bench) thousandServices(ctx context.Context) error {
	fleets, err := b.newFleets(1000, b.contenders()...)
	if err != nil {
		return err
	}
	return b.fleetRounds(ctx, fleets, 3, fleetRows{boot: "boot-1000", memory: "memory-1000"})
}

func (b *bench) newFleets(services int, contenders ...contender) (fleets []*fleet, err error) {
	for _, configure := range contenders {
		at, err := b.newDirs()
		if err != nil {
			return nil, err
		}
		f := new(fleet)
		if f.sleepers, err = makeSleepers(filepath.Join(at.ram, "bin"), services); err != nil {
			return nil, err
		}
		if f.setUp, err = configure(at, f.sleepers); err != nil {
			return nil, err
		}
		fleets = append(fleets, f)
	}
	syscall.Sync() // Otherwise the disk would still be writing these files during the first round.
	return fleets, nil
}

func (b *bench) fleetRounds(ctx context.Context, fleets []*fleet, rounds int, rows fleetRows) error {
	for range b.rounds(rounds) {
		if b.fleetRound(ctx, fleets, rows); ctx.Err() != nil {
			break
		}
		rows.idle = ""
		fleets = slices.DeleteFunc(fleets, func(f *fleet) bool { return f.bootTime > slowBoot && f.setUp.name == supervisord })
	}
	return ctx.Err()
}

// step runs one step on each fleet in turn, so that the others are idle while it is timed. A fleet that fails
// loses its figures in the given rows, and the others go on without it.
func (b *bench) step(ctx context.Context, fleets []*fleet, do func(*fleet) error, rows ...string) {
	for _, f := range fleets {
		if !f.failed && ctx.Err() == nil {
			b.check(f, do(f), rows...)
		}
	}
}

func (b *bench) check(f *fleet, err error, rows ...string) {
	if err != nil {
		f.failed = true
		b.discard(f.setUp.name, rows...)
		b.fail(strings.Join(rows, ", "), err)
	}
}

func (b *bench) fleetRound(ctx context.Context, fleets []*fleet, rows fleetRows) {
	b.step(ctx, fleets, func(f *fleet) error { return b.boot(ctx, f, rows.boot) }, rows.boot)
	_ = pause(ctx, settleTime) // After an interrupt, the steps do nothing.
	b.step(ctx, fleets, func(f *fleet) error { return b.measureMemory(f, rows.memory) }, rows.boot, rows.memory)
	if b.wants(rows.idle) {
		b.idle(ctx, fleets, rows.idle)
	}
	if b.wants(rows.restart) {
		b.step(ctx, fleets, func(f *fleet) error { return b.restart(ctx, f, rows.restart) }, rows.restart)
		// runsv sleeps for a second when a service ends within a second of its start.
		_ = pause(ctx, time.Second)
	}
	for _, f := range fleets {
		if f.tree == nil {
			continue
		}
		_ = pause(ctx, gap)
		took, err := f.tree.end()
		if f.tree = nil; !f.failed {
			b.record(rows.shutdown, f.setUp.name, milliseconds(took))
		}
		b.check(f, err, rows.shutdown)
	}
}

func (b *bench) boot(ctx context.Context, f *fleet, row string) error {
	if err := pause(ctx, gap); err != nil {
		return err
	}
	running, err := f.sleepers.await(ctx, len(f.sleepers.names), func() (err error) {
		f.tree, err = b.start(f.setUp)
		return err
	})
	if f.tree == nil {
		return err
	}
	f.bootTime = running.Sub(f.tree.started)
	b.record(row, f.setUp.name, milliseconds(f.bootTime))
	return f.tree.annotate(err)
}

func (f *fleet) count() (err error) {
	f.services, f.supervision, err = f.sleepers.classify(f.tree)
	return err
}

func (b *bench) measureMemory(f *fleet, row string) error {
	if err := f.count(); err != nil {
		return f.tree.annotate(err)
	}
	size, err := pss(f.supervision...)
	b.record(row, f.setUp.name, mebibytes(size))
	return f.tree.annotate(err)
}

// idle measures the CPU use of all fleets over the same time.
func (b *bench) idle(ctx context.Context, fleets []*fleet, row string) {
	before, start := make(map[*fleet]time.Duration), time.Now()
	b.step(ctx, fleets, func(f *fleet) (err error) {
		before[f], err = cpuTime(f.supervision)
		return f.tree.annotate(err)
	}, row)
	_ = pause(ctx, time.Duration(b.rounds(idleSeconds))*time.Second)
	b.step(ctx, fleets, func(f *fleet) error {
		after, err := cpuTime(f.supervision)
		b.record(row, f.setUp.name, 100*float64(after-before[f])/float64(time.Since(start)))
		return f.tree.annotate(err)
	}, row)
}

// restart times the recovery of up to five killed services. It kills each only once, so no back-off applies,
// and stops early if the supervisor is slow.
func (b *bench) restart(ctx context.Context, f *fleet, row string) error {
	start := time.Now()
	for _, name := range f.sleepers.names[:5] {
		var killed time.Time
		running, err := f.sleepers.await(ctx, 1, func() error {
			killed = time.Now()
			return syscall.Kill(f.services[name], syscall.SIGKILL)
		})
		if err != nil {
			return f.tree.annotate(err)
		}
		b.record(row, f.setUp.name, milliseconds(running.Sub(killed)))
		if pause(ctx, 30*time.Millisecond) != nil || time.Since(start) > time.Second/2 {
			break
		}
	}
	return f.tree.annotate(eventually(ctx, f.count))
}
