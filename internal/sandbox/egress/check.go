package egress

import (
	"context"
	"net"
	"net/netip"
	"time"

	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/settings"
)

// quickLookupTimeout is for a lookup that may fail. A network that has a proxy often resolves no outside names.
const quickLookupTimeout = 2 * time.Second

// Check says what a connection to a target would meet now. It looks up a name that is allowed, and dials nothing.
// One address that passes is enough. unresolved says that only the name could be judged.
func Check(ctx context.Context, s settings.Settings, t rules.Target) (decision rules.Decision, refusal *RefusalError, unresolved bool) {
	if decision, refusal = judge(s, nil, t); refusal != nil {
		return decision, refusal, false
	}
	addresses := lookUpQuickly(ctx, nil, t)
	for _, addr := range addresses {
		if decision, refusal = judge(s, nil, t, addr); refusal == nil {
			break
		}
	}
	return decision, refusal, len(addresses) == 0
}

// lookUpQuickly returns nothing if the lookup fails.
func lookUpQuickly(ctx context.Context, resolver *net.Resolver, t rules.Target) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, quickLookupTimeout)
	defer cancel()
	addresses, _ := resolver.LookupNetIP(ctx, "ip", t.Host())
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
	}
	return addresses
}
