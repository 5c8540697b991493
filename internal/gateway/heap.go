package gateway

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

// heapTrimmer gives the heap back when the gateway falls quiet. The runtime would take minutes,
// and a host runs many gateways that are mostly idle.
//
// It leaves what starting allocated: the tables that the first collection makes are larger than that garbage.
type heapTrimmer struct {
	// These are counts of all bytes ever allocated: at the last call, and at the start or the last trim.
	before, trimmed uint64
}

func newHeapTrimmer() *heapTrimmer {
	now := allocatedBytes()
	return &heapTrimmer{before: now, trimmed: now}
}

// trim is called every few seconds.
func (h *heapTrimmer) trim() {
	const quiet, worthwhile = 256 << 10, 1 << 20
	now := allocatedBytes()
	if now-h.trimmed > worthwhile {
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(50) // The smallest heap that the runtime collects scales with this.
		}
		if now-h.before < quiet {
			debug.FreeOSMemory()
			h.trimmed = now
		}
	}
	h.before = now
}

func allocatedBytes() uint64 {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(allocated)
	return allocated[0].Value.Uint64()
}
