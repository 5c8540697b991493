package spec

import (
	"fmt"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestRulesLeaveASandboxNoNetworkOfItsOwn(t *testing.T) {
	sp := plan(t, "egress_deny: [a.example], docker_extra_args: [--dns, 192.0.2.1]")
	check.Equal(t, fmt.Sprint(sp.networks[0].name, len(sp.networks), sp.host.DNS, sp.host.Sysctls), "none1 [127.0.0.53] map[net.ipv4.ip_unprivileged_port_start:0]")
	check.Contains(t, fmt.Sprint(sp.config.Env), "HTTPS_PROXY=http://127.0.0.53:")
	check.Equal(t, len(plan(t, "egress_deny: [a.example], docker_network: false").host.DNS), 0)
	for _, flag := range []string{"--network=host", "--net=none", "--network=other"} {
		_, err := tryPlan(site(), "egress_allow: [], docker_extra_args: ["+flag+"]")
		check.Contains(t, fmt.Sprint(err), "--network cannot be used with terminal.egress_allow")
	}
}
