package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/logs/history"
	"hermes-supervisor/internal/text/dotenv"
)

const (
	supervisorTimeout = 10 * time.Second
	// usualWait is how long a service may be on its way up before that is worth a word.
	usualWait = 15 * time.Second
	// recoveryTimeout is longer than the built-in gateway takes to notice that a fault is mended.
	recoveryTimeout = 6 * time.Second
)

func (e *exam) checkSupervisor(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, supervisorTimeout)
	defer cancel()
	status, err := e.supervisor.Status(ctx)
	switch {
	case errors.Is(err, control.ErrDown):
		e.add(e.absentSupervisor())
		return ""
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("the supervisor did not answer within %s", supervisorTimeout)
		fallthrough
	case err != nil:
		e.add(explained(Broken, err, "read "+here().output+" for the cause, and "+here().restart))
		return ""
	case status.Standby != "":
		e.add(Finding{
			Level: Broken, Message: "no gateway runs in this container: " + status.Standby,
			Fix: "stop one of the two containers, or give each a volume of its own; this one takes over when the other ends",
		})
	}
	e.status = &status
	return "running version " + status.Version
}

func (e *exam) absentSupervisor() Finding {
	if holder, held, _ := e.Volume.Owner(); held { // A volume that cannot be asked is reported by its own check.
		return Finding{
			Level: Note, Message: fmt.Sprintf("this volume's services are run by %s, and were not checked", holder),
			Fix: "run doctor in that container, with `docker exec`",
		}
	}
	return Finding{
		Level: Note, Message: "no supervisor runs here, so no service was checked",
		Fix: here().start,
	}
}

// checkConfig takes the supervisor's word where there is one, since it may read files that we cannot.
func (e *exam) checkConfig(context.Context) string {
	fix := "correct the file; " + here().check + " tests it"
	if status := e.status; status != nil {
		e.hasGateways = status.Standby != "" || slices.ContainsFunc(status.Services, func(s control.Service) bool { return s.Profile != "" })
		if status.ConfigError != "" {
			e.add(Finding{Level: Broken, Message: "an edit is not applied, and may stop the next boot: " + status.ConfigError, Fix: fix})
		}
		return "the supervisor's configuration is applied"
	}
	path, required := config.Path()
	denied := false
	sources, err := config.Read(path, required, func(_ string, read func() error) error {
		err := read()
		denied = denied || errors.Is(err, fs.ErrPermission)
		return err
	})
	var parsed *config.Config
	if err == nil {
		parsed, err = config.Parse(sources, os.Getenv)
	}
	e.hasGateways = err != nil || parsed.HasGateway()
	if denied {
		e.add(Finding{Level: Note, Message: "the configuration was not checked: " + err.Error(), Fix: "run " + here().check + " as root"})
	} else if err != nil {
		e.add(Finding{Level: Broken, Message: "the container cannot boot: " + err.Error(), Fix: fix})
	}
	return "the supervisor's configuration is valid"
}

func (e *exam) checkServices(ctx context.Context) string {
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
		for _, f := range []Finding{e.ailment(ctx, s), e.degraded(ctx, s, recoveredBy), e.lostLines(s)} {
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

// ailment returns the zero Finding for a service that is well.
func (e *exam) ailment(ctx context.Context, s control.Service) Finding {
	logs := e.command("logs --service %s", s.Name)
	mend := fmt.Sprintf("remove the cause, which %s shows, and run %s", logs, e.command("service restart %s", s.Name))
	found := func(level Level, what, fix string) Finding {
		return Finding{Level: level, Message: s.Name + " " + what, Fix: fix}
	}
	switch {
	case s.State == "failed":
		return found(Broken, "has failed: "+s.Reason+e.finalOutput(ctx, s), mend)
	case s.Wanted != "up":
		return Finding{}
	case s.CrashLoop:
		return found(Broken, "is in a crash loop: "+s.Reason+e.finalOutput(ctx, s), mend)
	case s.State == "backoff":
		return found(Broken, "is down: "+s.Reason+e.finalOutput(ctx, s), mend)
	case s.Paused:
		return found(Warning, "is paused", "run "+e.command("service signal %s CONT", s.Name))
	case s.State == "running" && !s.Healthy:
		return found(Warning, "is unhealthy: "+s.Reason, "it is restarted if this goes on; look for the cause with "+logs)
	case s.State == "waiting" && time.Since(s.Since) > usualWait:
		return found(Warning, "cannot start: "+s.Reason, "mend the service that it waits for, and it starts by itself")
	case s.State == "starting" && s.Type != "oneshot" && time.Since(s.Since) > usualWait:
		return found(Warning, "has started, but is still not ready", "if it is not just slow, "+mend)
	}
	return Finding{}
}

// degraded reports what a gateway says of itself, where no other check has found the cause. That
// may have been mended a moment ago, so the gateway has until the deadline to take it back.
func (e *exam) degraded(ctx context.Context, s control.Service, deadline time.Time) Finding {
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
func (e *exam) foundCause(profile string) bool {
	return slices.ContainsFunc(e.findings, func(f Finding) bool {
		return f.Level == e.sandboxFault() && slices.Contains([]string{"settings", "ports", "docker"}, f.Check) && slices.Contains(f.Profiles, profile)
	})
}

func (e *exam) lostLines(s control.Service) Finding {
	if s.DroppedLines == 0 {
		return Finding{}
	}
	return Finding{
		Level: Note, Message: fmt.Sprintf("%d of %s's log lines have been lost, to a full disk or a stuck reader of the container's output", s.DroppedLines, s.Name),
		Fix: e.command("logs --service supervisor --level warning") + " says which and when; the count starts again with the container",
	}
}

// finalOutput quotes a service's last line with the secrets masked, since people paste a report in public.
func (e *exam) finalOutput(ctx context.Context, s control.Service) (quoted string) {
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
