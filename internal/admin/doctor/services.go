package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/logs/history"
	"hermes-supervisor/internal/text/dotenv"
)

func (e *examiner) checkServices(ctx context.Context) string {
	if e.status == nil {
		return ""
	}
	up, wanted, recoveredBy := 0, 0, time.Now().Add(recoveryTimeout)
	for _, s := range e.status.Services {
		if s.Up() {
			up++
		}
		if s.Up() || s.Wanted == "up" {
			wanted++
		}
		for _, f := range []Finding{e.serviceFinding(ctx, s), e.degraded(ctx, s, recoveredBy), e.lostLines(s)} {
			if s.Profile != "" {
				f.Profiles = []string{s.Profile}
			}
			if f.Level != "" {
				e.add(f)
			}
		}
	}
	return fmt.Sprintf("%d of the %d that are wanted are up", up, wanted)
}

// serviceFinding returns the zero Finding for a service that is well.
func (e *examiner) serviceFinding(ctx context.Context, s control.Service) Finding {
	logs := e.command("logs --service %s", s.Name)
	advice := fmt.Sprintf("remove the cause, which %s shows, and run %s", logs, e.command("service restart %s", s.Name))
	found := func(level Level, what, fix string) Finding {
		return Finding{Level: level, Message: s.Name + " " + what, Fix: fix}
	}
	switch {
	case s.State == "failed":
		return found(Broken, "has failed: "+s.Reason+e.finalOutput(ctx, s), advice)
	case s.Wanted != "up":
		return Finding{}
	case s.CrashLoop:
		return found(Broken, "is in a crash loop: "+s.Reason+e.finalOutput(ctx, s), advice)
	case s.State == "backoff":
		return found(Broken, "is down: "+s.Reason+e.finalOutput(ctx, s), advice)
	case s.RunFailed():
		return found(Broken, "failed its last scheduled run, which "+s.LastRun.Outcome+e.finalOutput(ctx, s), advice)
	case s.Paused:
		return found(Warning, "is paused", "run "+e.command("service signal %s CONT", s.Name))
	case s.State == "running" && !s.Healthy:
		return found(Warning, "is unhealthy: "+s.Reason, "it is restarted if this goes on; look for the cause with "+logs)
	case s.State == "waiting" && time.Since(s.Since) > usualWait:
		return found(Warning, "cannot start: "+s.Reason, "mend the service that it waits for, and it starts by itself")
	case s.State == "starting" && s.Type != "oneshot" && time.Since(s.Since) > usualWait:
		return found(Warning, "has started, but is still not ready", "if it is not just slow, "+advice)
	}
	return Finding{}
}

// degraded reports what a gateway says of itself, where no other check has found the cause. That
// may have been fixed a moment ago, so the gateway has until the deadline to take it back.
func (e *examiner) degraded(ctx context.Context, s control.Service, deadline time.Time) Finding {
	if s.Profile == "" || s.State != "running" || e.Volume == "" || e.foundCause(s.Profile) {
		return Finding{}
	}
	for ; ; time.Sleep(100 * time.Millisecond) {
		reason := e.Volume.At(s.Profile).DegradedSince(s.Started)
		if reason == "" {
			return Finding{}
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return explained(e.sandboxFault(), fmt.Errorf("%s is degraded: %s", s.Name, reason), "look for the cause with "+e.command("logs --service %s", s.Name))
		}
	}
}

// foundCause reports whether another check has found what would make a profile's gateway degraded.
func (e *examiner) foundCause(profile string) bool {
	return slices.ContainsFunc(e.findings, func(f Finding) bool {
		return f.Level == e.sandboxFault() && slices.Contains([]string{"settings", "ports", "docker"}, f.Check) && slices.Contains(f.Profiles, profile)
	})
}

func (e *examiner) lostLines(s control.Service) Finding {
	if s.DroppedLines == 0 {
		return Finding{}
	}
	return Finding{
		Level: Note, Message: fmt.Sprintf("%d of %s's log lines have been lost, to a full disk or a stuck reader of the container's output", s.DroppedLines, s.Name),
		Fix: e.command("logs --service supervisor --level warning") + " says which and when; the count starts again with the container",
	}
}

// finalOutput quotes a service's last line with the secrets masked, since people paste a report in public.
func (e *examiner) finalOutput(ctx context.Context, s control.Service) (quoted string) {
	if e.Volume == "" {
		return ""
	}
	if s.Profile != "" {
		if _, err := dotenv.Load(e.Volume.At(s.Profile).EnvFile()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "" // There is no telling what to mask.
		}
	}
	secrets := e.vault.Secrets(s.Name)
	query := history.Query{Sources: []history.Source{history.Service(string(e.Volume), s.Name)}, Last: 1}
	query.Since = e.status.Since
	// The finding stands without the line.
	_ = history.Read(ctx, query, func(lines []history.Line) error {
		for _, line := range lines {
			quoted = fmt.Sprintf("\nIts last line: %.300s", secrets.Text(line.Text))
		}
		return nil
	})
	return quoted
}
