package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/truncate"
)

// RefusalError says what a sandbox may not reach, why, and which command changes that.
type RefusalError struct {
	Target rules.Target
	// Rule is the one that decided, if any did.
	Rule   rules.Rule
	Reason string
	// Remedy is a command, or empty if no rule would help.
	Remedy string
}

// Error is the same for a lookup and for ports 80 and 443, so that a command which tries them all gets one notice.
func (e *RefusalError) Error() string {
	text := fmt.Sprintf("egress to %s was refused: %s", e.Target.Rule(), e.Reason)
	if e.Remedy != "" {
		text += "; the operator can allow it with: " + e.Remedy
	}
	return text
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*RefusalError](err)
	return refused
}

// judge decides on a target and on each address that it leads to, under settings that may have failed to load.
func judge(s settings.Settings, loadErr error, t rules.Target, addresses ...netip.Addr) (rules.Decision, *RefusalError) {
	switch {
	case loadErr != nil:
		return rules.Decision{}, &RefusalError{Target: t, Reason: "nothing is allowed until the settings are mended: " + truncate.OneLine(truncate.First(loadErr.Error(), 600))}
	case !s.Network:
		return rules.Decision{}, &RefusalError{Target: t, Reason: "terminal.docker_network is false"}
	case !s.Egress.On():
		return rules.Decision{}, &RefusalError{Target: t, Reason: "the rules are gone, and the sandbox has no network until its next command replaces it"}
	}
	policy := s.Egress.Policy()
	decision := policy.Decide(t)
	for _, addr := range addresses {
		if decision.Allowed() {
			decision = policy.DecideAddress(t, addr)
		}
	}
	if decision.Allowed() {
		return decision, nil
	}
	return decision, explain(s, t, decision)
}

func explain(s settings.Settings, t rules.Target, d rules.Decision) *RefusalError {
	allow := func(t rules.Target) string { return s.EgressCommand("allow", t.Rule()) }
	refusal := &RefusalError{Target: t, Rule: d.Rule, Reason: "no rule allows it", Remedy: allow(t)}
	switch scope := rules.ScopeOf(d.Addr); d.Verdict {
	case rules.NotListed, rules.Allowed:
	case rules.Denied:
		refusal.Reason, refusal.Remedy = fmt.Sprintf("terminal.%s has the rule %s", settings.KeyEgressDeny, d.Rule), s.LiftDenial(d.Rule)
	case rules.NotPublic:
		refusal.Reason = fmt.Sprintf("%s is a %s address, which the rule %s does not reach", d.Addr, scope, d.Rule)
		if scope == rules.Local {
			refusal.Remedy = allow(rules.Target{Addr: d.Addr.WithZone(""), Port: t.Port})
		}
	}
	if s.IsPinned(settings.KeyEgressAllow) {
		refusal.Reason, refusal.Remedy = refusal.Reason+"; root has pinned the rules under isolation.profiles in supervisor.yaml, and can change them there", ""
	}
	return refusal
}

// mismatch is the refusal of a connection that asks for another host than the one that was dialled.
func mismatch(t rules.Target, field, value string) *RefusalError {
	return &RefusalError{Target: t, Reason: fmt.Sprintf("its %s is %.100q, and must be the host that was dialled", field, value)}
}

// Refusals beyond this rate are counted, and recorded as one each second. A flood of them would
// otherwise push all else out of the audit record.
const (
	refusalBurst      = 500
	refusalsPerSecond = 10
)

type refusalLog struct {
	log    *audit.Log
	task   string
	budget *rate.Limiter

	mu sync.Mutex
	// held is the first of those that are being counted.
	held audit.Record
}

func newRefusalLog(log *audit.Log, task string) *refusalLog {
	return &refusalLog{log: log, task: task, budget: rate.NewLimiter(refusalsPerSecond, refusalBurst)}
}

func connectRecord(task string, t rules.Target, rule rules.Rule, allowed bool) audit.Record {
	return audit.Record{Kind: audit.Connect, Task: task, Host: t.Host(), Port: int(t.Port), Allowed: &allowed, Rule: rule.String()}
}

// add records a refusal, and returns it.
func (l *refusalLog) add(refusal *RefusalError) error {
	record := connectRecord(l.task, refusal.Target, refusal.Rule, false)
	record.Detail = refusal.Reason
	if l.budget.Allow() {
		l.log.Write(record)
		return refusal
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held.Count == 0 {
		l.held = record
		time.AfterFunc(time.Second, l.flush)
	}
	l.held.Count++
	return refusal
}

func (l *refusalLog) flush() {
	l.mu.Lock()
	record := l.held
	l.held.Count = 0
	l.mu.Unlock()
	if record.Count > 1 {
		record.Detail += "; the count includes other hosts that were refused within a second"
	}
	if record.Count > 0 {
		l.log.Write(record)
	}
}
