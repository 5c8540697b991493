package gateway

import (
	"os"
	"time"

	"hermes-supervisor/internal/sys/paths"
)

const (
	// defaultStopTimeout is a gateway's when no supervisor names one.
	defaultStopTimeout = 25 * time.Second
	// maxStopReserve is the most of the stop timeout that is kept back to end commands, answer their callers and exit.
	maxStopReserve = 3 * time.Second
)

// StopTimeout returns how long this process has between TERM and KILL.
func StopTimeout() time.Duration {
	if timeout, err := time.ParseDuration(os.Getenv(paths.StopTimeoutVariable)); err == nil && timeout >= 0 {
		return timeout
	}
	return defaultStopTimeout
}

// splitStopTimeout returns what running commands get after TERM, and what their callers then get to hear
// that they were ended. The rest is for removing the sandboxes that are not persisted.
func splitStopTimeout(timeout time.Duration) (drain, answer time.Duration) {
	reserve := min(maxStopReserve, timeout/4)
	return timeout - reserve, reserve * 2 / 3
}
