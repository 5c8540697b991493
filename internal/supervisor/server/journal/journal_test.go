package journal

import (
	"testing"

	"github.com/rs/zerolog"
)

func TestKeepsTheLatestEventsInOrder(t *testing.T) {
	j := New(zerolog.Nop())
	_, more := j.After(0)
	for range Size + 5 {
		j.Reload("again", false)
	}
	select {
	case <-more:
	default:
		t.Error("a follower was not woken")
	}
	for after, first := range map[uint64]uint64{0: 6, Size: Size + 1} {
		events, _ := j.After(after)
		if uint64(len(events)) != Size+6-first {
			t.Fatalf("after %d: %d events", after, len(events))
		}
		for _, event := range events {
			if event.Seq != first {
				t.Fatalf("after %d: event %d stands where %d belongs", after, event.Seq, first)
			}
			first++
		}
	}
}
