package main

import (
	"context"
	"errors"
	"path/filepath"
	"syscall"
	"time"
)

const (
	// settleTime is how long services run before anything but the boot is measured.
	settleTime = 3 * time.Second
	// gap lets one contender's work end before the next is timed.
	gap = 300 * time.Millisecond
)

// fleet is one supervisor with its services.
type fleet struct {
	setUp    setUp
	sleepers sleepers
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
	return b.fleetRounds(ctx, fleets, 7, fleetRows{"boot-100", "memory-100", "idle", "restart", "shutdown"})
}

func (b *bench) thousandServices(ctx context.Context) error {
	fleets, err := b.newFleets(1000, b.contenders()...)
	if err != nil {
		return err
	}
	return b.fleetRounds(ctx, fleets, 3, fleetRows{boot: "boot-1000", memory: "memory-1000"})
}

// profiles runs one size at a time: two copies of our program would share pages, and halve each other's PSS.
func (b *bench) profiles(ctx context.Context) error {
	for _, count := range []int{100, 1000} {
		fleets, err := b.newFleets(count, b.ourProfiles)
		if err == nil {
			err = b.fleetRounds(ctx, fleets, 3, fleetRows{boot: "profiles-boot", memory: "profiles-memory"})
		}
		if err != nil {
			return err
		}
	}
	return nil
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
		if err := b.fleetRound(ctx, fleets, rows); err != nil {
			return err
		}
		rows.idle = ""
	}
	return nil
}

// fleetRound runs each step on one fleet at a time, so that the others are idle while it is timed.
func (b *bench) fleetRound(ctx context.Context, fleets []*fleet, rows fleetRows) (err error) {
	forEachFleet := func(step func(*fleet) error) {
		for _, f := range fleets {
			if err == nil {
				err = step(f)
			}
		}
	}
	forEachFleet(func(f *fleet) error { return b.boot(ctx, f, rows.boot) })
	if err == nil {
		err = pause(ctx, settleTime)
	}
	forEachFleet(func(f *fleet) error { return b.measureMemory(f, rows.memory) })
	if err == nil && b.wants(rows.idle) {
		err = b.idle(ctx, fleets, rows.idle)
	}
	if b.wants(rows.restart) {
		forEachFleet(func(f *fleet) error { return b.restart(ctx, f, rows.restart) })
		// runsv sleeps for a second when a service ends within a second of its start.
		err = errors.Join(err, pause(ctx, time.Second))
	}
	for _, f := range fleets {
		if f.tree != nil {
			_ = pause(ctx, gap)
			took, endErr := f.tree.end()
			b.record(rows.shutdown, f.setUp.name, milliseconds(took))
			f.tree, err = nil, errors.Join(err, endErr)
		}
	}
	return err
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
	b.record(row, f.setUp.name, milliseconds(running.Sub(f.tree.started)))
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

// idle measures the CPU use of all fleets over the same 30 seconds.
func (b *bench) idle(ctx context.Context, fleets []*fleet, row string) (err error) {
	before, start := make([]time.Duration, len(fleets)), time.Now()
	for i, f := range fleets {
		if before[i], err = cpuTime(f.supervision); err != nil {
			return err
		}
	}
	if err := pause(ctx, time.Duration(b.rounds(30))*time.Second); err != nil {
		return err
	}
	for i, f := range fleets {
		after, err := cpuTime(f.supervision)
		if err != nil {
			return err
		}
		b.record(row, f.setUp.name, 100*float64(after-before[i])/float64(time.Since(start)))
	}
	return nil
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
