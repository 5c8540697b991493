//go:build e2e

package engine

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestAGatewayIsDegradedForAsLongAsItsEngineHangs(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	in := start(t, harness.Options{Socket: p.Socket})
	await := func(text string) {
		harness.Eventually(t, text, func() bool { return strings.Contains(in.Data.Read(t, "gateway_state.json"), text) })
	}
	pid := in.Service(t, "gateway-default").PID
	func() {
		p.frozen.Lock()
		defer p.frozen.Unlock()
		await("not answering")
		await(`"degraded"`)
		in.Hermes(t, "health").OK()
	}()
	in.WaitLog(t, "no longer degraded")
	same(t, "the gateway's pid", in.Service(t, "gateway-default").PID, pid)
}
