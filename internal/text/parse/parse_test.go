package parse

import (
	"syscall"
	"testing"
	"time"
)

func check[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q read as %v (%v), want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil {
			t.Errorf("%q read as %v, want an error", text, got)
		}
	}
}

func TestSwitch(t *testing.T) {
	check(t, Switch, map[string]bool{"1": true, "Yes\t": true, "ON": true, "off": false, "False": false}, "", "maybe")
}

func TestDuration(t *testing.T) {
	check(t, Duration, map[string]time.Duration{
		"8": 8 * time.Second, "0.5": 500 * time.Millisecond, "1H 30m": 90 * time.Minute, "2d": 48 * time.Hour,
	}, "", "-1", "-1s", "soon", "NaN", "Inf", "1e30")
}

func TestSignal(t *testing.T) {
	check(t, Signal, map[string]syscall.Signal{"term": syscall.SIGTERM, "SIGHUP": syscall.SIGHUP, "9": syscall.SIGKILL}, "", "0", "STAHP")
}
