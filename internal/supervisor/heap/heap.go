// Package heap keeps the garbage collector out of an idle process, and gives back what a burst of work leaves.
//
// The runtime collects every two minutes, whether anything was allocated or not, unless collection by percentage
// is off. So at rest it is off, and a memory limit starts the next collection about where the percentage would have.
package heap

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Percent is how far the heap may grow between two collections.
const Percent = 50

// slack is the least room under the limit. The runtime holds back half of that.
const slack = 2 << 20

// Tend puts the collector to rest whenever it has not run for the time quiet, until ctx ends.
func Tend(ctx context.Context, quiet time.Duration) {
	var trimmed int64
	for collected := nextCollection(); ; {
		select {
		case <-ctx.Done():
			return
		case <-collected:
			collected = nextCollection()
			continue
		case <-time.After(quiet):
		}
		if held, _ := measure(); held > trimmed+slack {
			runtime.GC() // A pool's buffers last through one collection.
			debug.FreeOSMemory()
			trimmed, _ = measure()
		}
		rest(ctx)
		collected = nextCollection()
	}
}

// rest returns after the next collection.
func rest(ctx context.Context) {
	collected := nextCollection()
	held, live := measure()
	debug.SetMemoryLimit(held + slack + live*Percent/100)
	debug.SetGCPercent(-1)
	select {
	case <-collected:
	case <-ctx.Done():
	}
	debug.SetGCPercent(Percent)
	debug.SetMemoryLimit(math.MaxInt64)
}

// nextCollection returns a channel that is closed after it.
func nextCollection() <-chan struct{} {
	collected := make(chan struct{})
	// With a pointer in it, the object shares its slot with no other that could keep it alive.
	runtime.AddCleanup(new(*int), func(c chan struct{}) { close(c) }, collected)
	return collected
}

// measure returns what counts against a memory limit, and what the last collection found in use.
func measure() (held, live int64) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64()), int64(samples[2].Value.Uint64())
}
