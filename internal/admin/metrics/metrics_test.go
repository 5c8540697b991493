package metrics

import (
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

func TestTheCPUCounterNeverFalls(t *testing.T) {
	var m meter
	for _, step := range []struct {
		pid            int
		reading, total time.Duration
	}{{7, 10, 10}, {7, 15, 15}, {7, 4, 15}, {7, 6, 17}, {0, 0, 17}, {9, 30, 47}} {
		m = m.advance(step.pid, step.reading)
		check.Equal(t, m.total, step.total)
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"9120": ":9120", ":9120\r": ":9120", "127.0.0.1:9120": "127.0.0.1:9120", "[::1]:9120": "[::1]:9120",
		"": "", "1": "", "true": "", "localhost": "", ":0": "", ":70000": "", "http://host:9120": "",
	} {
		got, err := ParseAddress(text)
		if got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}
