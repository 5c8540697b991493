//go:build e2e

// Package doctor tests what shows an operator how things are: doctor, the metrics and status.
package doctor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/admin/doctor"
)

// clinic is a container in which faults are caused and mended.
type clinic struct{ *harness.Container }

func start(t *testing.T, o harness.Options) clinic {
	t.Helper()
	c := clinic{harness.Start(t, o)}
	c.WaitState(t, "gateway-default", "running")
	return c
}

// report decodes doctor's JSON, and holds it to what is true of every report.
func report(t *testing.T, result harness.Result) doctor.Report {
	t.Helper()
	r := harness.JSON[doctor.Report](result)
	code := 0
	for _, f := range r.Findings {
		if f.Level != doctor.OK && f.Fix == "" {
			t.Errorf("no fix is given for %+v", f)
		}
		if f.Level == doctor.Broken {
			code = 1
		}
	}
	if result.Exits(code); r.Healthy != (code == 0) {
		t.Fatalf("healthy does not follow the findings in %v", result)
	}
	return r
}

func (c clinic) examine(t *testing.T, flags ...string) doctor.Report {
	t.Helper()
	return report(t, c.Hermes(t, append([]string{"doctor", "--json"}, flags...)...))
}

func find(r doctor.Report, check string, level doctor.Level, text string) (doctor.Finding, bool) {
	at := slices.IndexFunc(r.Findings, func(f doctor.Finding) bool {
		return f.Check == check && f.Level == level && strings.Contains(f.Message, text)
	})
	if at < 0 {
		return doctor.Finding{}, false
	}
	return r.Findings[at], true
}

func has(t *testing.T, r doctor.Report, check string, level doctor.Level, text string) doctor.Finding {
	t.Helper()
	f, found := find(r, check, level, text)
	if !found {
		t.Fatalf("want %s %s %q in %+v", check, level, text, r.Findings)
	}
	return f
}

// until examines again and again, since the supervisor and the gateways notice a change in their own time.
func (c clinic) until(t *testing.T, what string, done func(doctor.Report) bool) doctor.Report {
	t.Helper()
	for deadline := time.Now().Add(harness.Timeout); ; time.Sleep(500 * time.Millisecond) {
		r := c.examine(t)
		if done(r) {
			return r
		}
		if time.Now().After(deadline) {
			t.Fatalf("want %s, got %+v", what, r.Findings)
		}
	}
}

// names waits for a finding.
func (c clinic) names(t *testing.T, check string, level doctor.Level, text string) (f doctor.Finding) {
	t.Helper()
	c.until(t, check+" to say "+text, func(r doctor.Report) (found bool) {
		f, found = find(r, check, level, text)
		return found
	})
	return f
}

// clears waits until a check has nothing to report.
func (c clinic) clears(t *testing.T, check string) doctor.Report {
	t.Helper()
	return c.until(t, check+" to clear", func(r doctor.Report) bool {
		_, found := find(r, check, doctor.OK, "")
		return found
	})
}

// command returns the command in a finding's fix that holds this text.
func command(t *testing.T, f doctor.Finding, text string) string {
	t.Helper()
	for i, part := range strings.Split(f.Fix, "`") {
		if i%2 == 1 && strings.Contains(part, text) {
			return part
		}
	}
	t.Fatalf("want a command with %q in %q", text, f.Fix)
	return ""
}

// follow runs that command in the container, as it is printed.
func (c clinic) follow(t *testing.T, f doctor.Finding, text string) {
	t.Helper()
	c.Sh(t, command(t, f, text)).OK()
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
