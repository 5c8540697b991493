package gateway

import (
	"runtime/debug"
	"runtime/metrics"
)

// heapTrimmer gives the heap back when the gateway falls quiet. The runtime would take minutes,
// and a host runs many gateways that are mostly idle.
type heapTrimmer struct {
	// These are counts of all bytes ever allocated: at the last call, and when the heap was last given back.
	before, returned uint64
}

// trim is called every few seconds. The first call gives back what starting took.
func (h *heapTrimmer) trim() {
	const quiet, worthwhile = 256 << 10, 1 << 20
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(allocated)
	now := allocated[0].Value.Uint64()
	if h.before == 0 || now-h.before < quiet && now-h.returned > worthwhile {
		debug.FreeOSMemory()
		h.returned = now
	}
	h.before = now
}
