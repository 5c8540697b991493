package heap

import (
	"runtime/metrics"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

// resting reports whether collection by percentage is off, and the periodic one with it.
func resting() bool {
	percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(percent)
	return int64(percent[0].Value.Uint64()) < 0
}

var kept [][]byte

func TestTheCollectorRestsWakesForABurstAndGivesItBack(t *testing.T) {
	go Tend(t.Context(), 100*time.Millisecond)
	for range 2 {
		check.Eventually(t, "the collector rests", resting)
		check.Eventually(t, "a growing heap ends the rest", func() bool {
			kept = append(kept, make([]byte, 1<<20))
			return !resting()
		})
		kept = append(kept, make([]byte, 64<<20))
		kept = nil
		check.Eventually(t, "the burst is given back", func() bool {
			held, _ := measure()
			return held < 32<<20
		})
	}
}
