package kubernetes

import (
	"fmt"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

func TestThePolicyBoundsTheNumberOfPods(t *testing.T) {
	s := parse(t, "")
	s.Policy = &policy.Policy{Limits: policy.Limits{Sandboxes: 2}}
	pods := []link.Pod{{Sandbox: sandbox.Sandbox{Task: "a"}}, {Sandbox: sandbox.Sandbox{Task: "b"}}}
	check.Must(t, checkRoom(s, "c", pods[:1]))
	check.Must(t, checkRoom(s, "b", pods))
	check.Contains(t, fmt.Sprint(checkRoom(s, "c", pods)), "isolation.limits.sandboxes is 2")
}
