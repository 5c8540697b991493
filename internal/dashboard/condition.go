package dashboard

import (
	"cmp"
	"time"

	"hermes-supervisor/internal/dashboard/monitor"
)

// tone is a service's severity level. It is also a class in the style sheet.
type tone string

const (
	toneBad  tone = "bad"
	toneWarn tone = "warn"
	toneBusy tone = "busy"
	toneGood tone = "good"
	toneOff  tone = "off"
)

func (t tone) unwell() bool { return t == toneBad || t == toneWarn }

// usualWait is how long a service may wait for a dependency, or take to start, before it gets a warning.
const usualWait = 15 * time.Second

// condition is a service's state in the words that the page shows.
type condition struct {
	Tone  tone
	Label string
	// Phrase follows the service's name in the headline, if the service needs attention.
	Phrase string
}

func assess(s monitor.Service, now time.Time) condition {
	switch {
	case s.State == "failed":
		return condition{toneBad, "Failed", "has failed"}
	case s.CrashLoop && s.Wanted == "up":
		return condition{toneBad, "Crash loop", "keeps crashing"}
	case s.State == "backoff":
		return condition{toneBad, "Restarting", "has exited"}
	case s.RunFailed():
		return condition{toneBad, "Run failed", "failed its last run"}
	case s.Paused:
		return condition{toneWarn, "Paused", "is paused"}
	case s.State == "running" && !s.Healthy:
		return condition{toneWarn, "Unhealthy", "is failing its health check"}
	case s.Degraded != "":
		return condition{toneWarn, "Degraded", "is degraded"}
	case s.State == "waiting" && now.Sub(s.Since) > usualWait:
		return condition{toneWarn, "Waiting", "cannot start yet"}
	case s.State == "starting" && s.Type != "oneshot" && now.Sub(s.Since) > usualWait:
		return condition{toneWarn, "Not ready", "is slow to start"}
	case s.ProfilePaused && s.State == "stopped":
		return condition{Tone: toneOff, Label: "Profile paused"}
	case s.Up():
		return condition{Tone: toneGood, Label: capitalize(s.State)}
	case s.State == "stopped":
		return condition{Tone: toneOff, Label: "Stopped"}
	}
	return condition{Tone: toneBusy, Label: capitalize(s.State)}
}

func reason(s monitor.Service) string {
	if s.Degraded != "" && s.Healthy && !s.CrashLoop {
		return s.Degraded
	}
	return s.Reason
}

// title returns a service's display name. A gateway is shown under its profile's name.
func title(s monitor.Service) string { return cmp.Or(s.Profile, s.Name) }
