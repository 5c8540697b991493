// Package doctor looks for what goes wrong in practice, and says how to fix each thing. It runs
// as the service user, so it meets the same obstacles as the gateways, and needs no supervisor.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"hermes-supervisor/internal/admin/redact"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
)

// Level says how much a finding matters.
type Level string

// The levels. Only Broken makes a report unhealthy.
const (
	OK      Level = "ok"
	Note    Level = "note"
	Warning Level = "warning"
	Broken  Level = "broken"
)

// Finding is one result of a check. A check that finds nothing has a single one, of level OK.
type Finding struct {
	Check string `json:"check"`
	Level Level  `json:"level"`
	// Profiles are those that it is about, if any.
	Profiles []string `json:"profiles,omitempty"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix,omitempty"`
	// Fixable is set when Options.Fix would repair it.
	Fixable bool `json:"fixable,omitempty"`

	// repair returns what it did.
	repair func(context.Context) (string, error)
}

// Report is what is so after any repairs.
type Report struct {
	Healthy  bool      `json:"healthy"`
	Repaired []string  `json:"repaired"`
	Findings []Finding `json:"findings"`
}

// Options say what to examine.
type Options struct {
	// Volume is empty when there is no data folder, or it is not known.
	Volume profiles.Volume
	RunDir paths.RunDir
	// App is set when `hermes` is the agent's own program, which may not use our sandboxes.
	App bool
	// Fix repairs what is safe to repair.
	Fix bool
	// Trial, if set, is a sandbox through which to make a round trip.
	Trial *Trial
}

// Trial is a profile and its sandboxes.
type Trial struct {
	Profile   profiles.Profile
	Sandboxes sandbox.Service
}

// repairRounds allows for one fault hiding another, as a file's owner hides its mode.
const repairRounds = 3

// Run examines everything. An error means that no examination was possible.
func Run(ctx context.Context, o Options) (Report, error) {
	if user, err := identity.Read(o.RunDir.Identity()); err == nil && user.UID != os.Geteuid() {
		return Report{}, fmt.Errorf("as uid %d, doctor would not see what the service user (uid %d) sees; run it without -u and HERMES_DOCKER_EXEC_AS_ROOT", os.Geteuid(), user.UID)
	}
	report := Report{Repaired: []string{}}
	e := examine(ctx, o)
	for round := 0; o.Fix && round < repairRounds; round++ {
		repaired := e.repair(ctx)
		if len(repaired) == 0 {
			break
		}
		report.Repaired = append(report.Repaired, repaired...)
		e = examine(ctx, o)
	}
	if o.Trial != nil {
		e.run(ctx, "sandbox", e.roundTrip)
	}
	report.Findings = e.findings
	report.Healthy = !slices.ContainsFunc(e.findings, func(f Finding) bool { return f.Level == Broken })
	return report, ctx.Err()
}

// examiner is one pass over all checks. Each check leaves here what later ones need.
type examiner struct {
	Options
	supervisor *control.Client
	vault      *redact.Vault
	// status is nil when no supervisor answers.
	status *control.Status
	// hasGateways is false for a plain init, which has no profiles.
	hasGateways bool
	// unwritable is set when the volume's top folder is, which explains much else.
	unwritable bool
	profiles   []*profileInfo

	check    string
	findings []Finding
}

func examine(ctx context.Context, o Options) *examiner {
	e := &examiner{Options: o, supervisor: control.NewClient(o.RunDir.ControlSocket()), vault: redact.NewVault(o.Volume)}
	e.run(ctx, "supervisor", e.checkSupervisor)
	e.run(ctx, "config", e.checkConfig)
	if e.Volume != "" {
		e.run(ctx, "volume", e.checkVolume)
		e.run(ctx, "ownership", e.checkOwnership)
	}
	if e.Volume != "" && e.hasGateways {
		e.run(ctx, "profiles", e.checkProfiles)
		e.run(ctx, "settings", e.checkSettings)
		e.run(ctx, "state", e.checkState)
		e.run(ctx, "ports", e.checkPorts)
		for _, kind := range backend.Kinds() {
			e.run(ctx, kind.Name, func(ctx context.Context) string { return e.checkEngines(ctx, kind) })
		}
		e.run(ctx, "platform", e.checkPlatform)
		e.run(ctx, "limits", e.checkLimits)
		e.run(ctx, "leftovers", e.checkLeftovers)
		e.run(ctx, "paused", e.checkPauses)
	}
	e.run(ctx, "isolation", e.checkIsolation)
	e.run(ctx, "services", e.checkServices)
	return e
}

// run runs one check, which returns what to say if it finds nothing, or "" if it did not apply.
func (e *examiner) run(ctx context.Context, name string, check func(context.Context) string) {
	e.check = name
	before := len(e.findings)
	if fine := check(ctx); fine != "" && len(e.findings) == before {
		e.add(Finding{Level: OK, Message: fine})
	}
}

// add records a finding. The same one about several profiles is listed once.
func (e *examiner) add(f Finding) {
	if e.status != nil && e.status.Standby != "" {
		f.repair = nil // A standby changes nothing on a volume that is another's.
	}
	f.Check, f.Fixable = e.check, f.repair != nil
	at := slices.IndexFunc(e.findings, func(old Finding) bool {
		return old.Check == f.Check && old.Level == f.Level && old.Message == f.Message && old.Fix == f.Fix
	})
	if at < 0 {
		e.findings = append(e.findings, f)
		return
	}
	e.findings[at].Profiles = append(e.findings[at].Profiles, f.Profiles...)
}

func (e *examiner) repair(ctx context.Context) (repaired []string) {
	for i, f := range e.findings {
		if f.repair == nil {
			continue
		}
		if did, err := f.repair(ctx); err != nil {
			e.findings[i].Message += fmt.Sprintf(" (the repair failed: %v)", err)
			e.findings[i].Fixable = false
		} else {
			repaired = append(repaired, did)
		}
	}
	return repaired
}

// command words one of our commands as it has to be typed here.
func (e *examiner) command(format string, args ...any) string {
	program := "hermes"
	if e.App {
		program = "hermesctl"
	}
	return "`" + program + " " + fmt.Sprintf(format, args...) + "`"
}

// explained makes a finding of an error that reads "what: why; what to do", as ours do.
func explained(level Level, err error, otherwise string) Finding {
	message, fix, found := strings.Cut(err.Error(), "; ")
	if !found {
		fix = otherwise
	}
	return Finding{Level: level, Message: message, Fix: fix}
}

// each returns the errors that were joined in err.
func each(err error) []error {
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) && strings.Contains(err.Error(), "\n") {
		return joined.Unwrap()
	}
	return []error{err}
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
