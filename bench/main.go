// Command bench measures this product and its peers side by side, checks that each did the work, and compares
// the ratios with their targets. `make bench` runs it; docs/performance.md has the method.
//
// It exits with 1 when a measurement or its check fails. A missed target is only reported.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// bench holds the settings and results of one run.
type bench struct {
	// bin holds our programs. disk is a scratch folder on disk, and ram one on a tmpfs.
	bin, disk, ram string
	// image is what the sandboxes run.
	image string
	quick bool
	rows  []*row
	// failures holds all that went wrong. None of it stops the run.
	failures []error
}

type options struct {
	rows, json, chart, from, egressURL string
	spawns                             int
}

func main() {
	var b bench
	var o options
	flag.StringVar(&o.rows, "rows", "", "only these rows, with commas between: "+strings.Join(rowNames(), ","))
	flag.StringVar(&o.json, "json", "", "write the results to this file too")
	flag.StringVar(&o.chart, "chart", "", "draw the results in this SVG file")
	flag.StringVar(&o.from, "from", "", "measure nothing, and show the results in this JSON file")
	flag.StringVar(&b.bin, "bin", "bin", "the folder of the built programs")
	flag.StringVar(&b.image, "image", "", "the sandboxes' image (default: that of scripts/stand-in debian)")
	flag.BoolVar(&b.quick, "quick", false, "take a fifth of the samples, and restore a tenth of the gateways")
	flag.StringVar(&o.egressURL, clientFlag, "", "be the client of this URL, as the egress rows have this program be in a container")
	flag.IntVar(&o.spawns, spawnFlag, 0, "time this many runs of bash -c true, as the row exec-api has this program do in a container")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	err := b.run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, o options) (err error) {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; choose rows with -rows", flag.Arg(0))
	}
	if o.egressURL != "" {
		return runEgressClient(o.egressURL)
	}
	if o.spawns > 0 {
		return runSpawner(o.spawns)
	}
	if o.from != "" {
		r, err := readReport(o.from)
		if err != nil {
			return err
		}
		return r.publish(os.Stdout, o.json, o.chart)
	}
	if b.rows, err = chooseRows(o.rows, b.quick); err != nil {
		return err
	}
	cleanUp, err := b.prepare()
	if err != nil {
		return err
	}
	defer cleanUp()

	r := report{Machine: describeMachine(ctx, b.bin), Rows: b.rows}
	for _, w := range workloads() {
		b.measure(ctx, w)
		r.Machine.LoadAfter, r.Seconds = load(), time.Since(r.Machine.Started).Round(time.Second).Seconds()
		r.conclude()
		// Saved each time, the results outlast a run that is killed.
		if err := r.save(o.json); err != nil {
			return err
		}
	}
	return errors.Join(append(b.failures, ctx.Err(), r.publish(os.Stdout, o.json, o.chart))...)
}

// measure runs a workload, if it feeds a chosen row. When it fails, the rows that it had completed keep their figures.
func (b *bench) measure(ctx context.Context, w workload) {
	chosen := slices.DeleteFunc(slices.Clone(b.rows), func(r *row) bool { return r.workload != w.name })
	if len(chosen) == 0 || ctx.Err() != nil {
		return
	}
	fmt.Fprintln(os.Stderr, "measuring", w.name)
	start := time.Now()
	if err := w.measure(b, ctx); err != nil {
		b.fail(w.name, err)
		for _, r := range chosen {
			if !r.complete {
				r.Series = nil
			}
		}
	}
	fmt.Fprintln(os.Stderr, "  took", time.Since(start).Round(time.Second))
}

// attempt runs the part of a workload that feeds these rows, if one is chosen. A failure costs only their figures.
func (b *bench) attempt(part func() error, names ...string) {
	if !slices.ContainsFunc(names, b.wants) {
		return
	}
	err := part()
	if err != nil {
		b.fail(strings.Join(names, ", "), err)
	}
	for _, name := range names {
		if r := b.row(name); r != nil {
			if r.complete = true; err != nil {
				r.Series, r.failed = nil, true
			}
		}
	}
}

func (b *bench) fail(what string, err error) {
	err = fmt.Errorf("%s: %w", what, err)
	fmt.Fprintln(os.Stderr, "  FAILED:", err)
	b.failures = append(b.failures, err)
}

func (b *bench) prepare() (cleanUp func(), err error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("it has to run as root, to change user and to mount a tmpfs")
	}
	if b.bin, err = filepath.Abs(b.bin); err != nil {
		return nil, err
	}
	// runsvdir orphans its children when it exits. As a subreaper, we can wait for them.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot become a subreaper: %w", err)
	}
	// A thousand services need more than the usual soft limit, in the peers too.
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: min(files.Max, 16384), Max: files.Max})
	}
	if b.disk, err = os.MkdirTemp("/var/tmp", "bench-"); err != nil {
		return nil, err
	}
	b.ram = filepath.Join(b.disk, "ram")
	cleanUp = func() {
		_ = unix.Unmount(b.ram, unix.MNT_DETACH)
		_ = os.RemoveAll(b.disk)
	}
	if err := errors.Join(os.Mkdir(b.ram, 0o755), unix.Mount("tmpfs", b.ram, "tmpfs", 0, "mode=755")); err != nil {
		cleanUp()
		return nil, fmt.Errorf("cannot mount a tmpfs on %s: %w", b.ram, err)
	}
	return cleanUp, nil
}

// rounds returns the number of samples to take: full, or a fifth of it with -quick.
func (b *bench) rounds(full int) int {
	if b.quick {
		return max(full/5, 1)
	}
	return full
}

// row returns a row that was chosen and has not failed, or nil.
func (b *bench) row(name string) *row {
	if i := slices.IndexFunc(b.rows, func(r *row) bool { return r.Name == name && !r.failed }); i >= 0 {
		return b.rows[i]
	}
	return nil
}

func (b *bench) wants(name string) bool { return b.row(name) != nil }

// record adds a sample to a row, if that row was chosen.
func (b *bench) record(name, who string, value float64) {
	if r := b.row(name); r != nil {
		r.add(who, value)
	}
}

// discard takes one contender's samples out of these rows.
func (b *bench) discard(who string, names ...string) {
	for _, name := range names {
		if r := b.row(name); r != nil {
			r.Series = slices.DeleteFunc(r.Series, func(s *series) bool { return s.Name == who })
		}
	}
}
