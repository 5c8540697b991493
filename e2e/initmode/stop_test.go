//go:build e2e

package initmode

import (
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestAStopWaitsForWhatTheCommandStarted(t *testing.T) {
	t.Parallel()
	// The clean-up takes longer than the least grace of a stray process.
	const worker = "trap 'sleep 1.5; echo $1 cleaned up; exit' TERM; echo $1 runs; while :; do sleep 0.1; done"
	c := harness.Start(t, harness.Options{
		Files: map[string]string{"/worker": worker}, Config: "stop: {timeout: 2m}",
		Command: []string{"bash", "-c", "setsid sh /worker session & sh /worker child & set -m; sh /worker group & wait"},
	})
	for _, name := range []string{"session", "child", "group"} {
		c.WaitLog(t, name+" runs")
	}
	if code := c.Stop(t); code != 143 {
		t.Errorf("exit code %d", code)
	}
	c.Logs(t).Says("session cleaned up", "child cleaned up", "group cleaned up")
}
