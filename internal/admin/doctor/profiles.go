package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/shellquote"
)

// profileInfo is a profile and what the checks have learned of it.
type profileInfo struct {
	profiles.Profile
	// service is nil unless a supervisor here has its gateway.
	service *control.Service
	// env is nil when its .env is broken.
	env map[string]string
	// settings are only those that could be read, unless usable is set.
	settings settings.Settings
	usable   bool
	// diagnosis is nil unless its engine answered.
	diagnosis *driver.Diagnosis
}

func (p *profileInfo) wanted() bool {
	if p.service != nil {
		return p.service.Wanted == "up"
	}
	return p.Plan(p.Name == profiles.Default).Start
}

func (e *examiner) addFor(p *profileInfo, f Finding) {
	f.Profiles = []string{p.Name}
	e.add(f)
}

// sandboxFault is the level of a fault that stops only our own sandboxes.
func (e *examiner) sandboxFault() Level {
	if e.App {
		return Warning
	}
	return Broken
}

func (e *examiner) checkProfiles(context.Context) string {
	names, skipped, err := e.Volume.List()
	if err != nil {
		e.add(Finding{Level: Broken, Message: err.Error(), Fix: "make " + e.Volume.Dir() + " a folder that the service user can read"})
	}
	for _, name := range names {
		e.profiles = append(e.profiles, &profileInfo{Profile: e.Volume.At(name), service: e.gatewayOf(name)})
	}
	for _, name := range skipped {
		// These are the folders in which profile commands work, and which they clear away.
		if !strings.HasPrefix(name, ".work-") {
			e.add(e.notAProfile(name))
		}
	}
	return count(len(names), "profile", "profiles")
}

func (e *examiner) gatewayOf(profile string) *control.Service {
	if e.status == nil {
		return nil
	}
	if at := slices.IndexFunc(e.status.Services, func(s control.Service) bool { return s.Profile == profile }); at >= 0 {
		return &e.status.Services[at]
	}
	return nil
}

func (e *examiner) notAProfile(name string) Finding {
	path := filepath.Join(e.Volume.Dir(), name)
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return Finding{Level: Note, Message: path + " is skipped: it is not a folder", Fix: "move it out of " + e.Volume.Dir()}
	}
	f := Finding{
		Level: Warning, Message: path + " is skipped: that is not a name for a profile",
		Fix: "rename it with lower-case letters, digits, '-' and '_' (but not to default), or move it out of " + e.Volume.Dir(),
	}
	if clean, err := profiles.CleanName(strings.ReplaceAll(strings.TrimSpace(name), " ", "-")); err == nil && clean != profiles.Default {
		if _, err := os.Lstat(e.Volume.At(clean).Home); err != nil {
			f.Fix = fmt.Sprintf("to make it a profile, run `mv %s %s`", shellquote.IfNeeded(path), shellquote.IfNeeded(e.Volume.At(clean).Home))
		}
	}
	return f
}

func (e *examiner) checkState(context.Context) string {
	for _, p := range e.profiles {
		problem := p.Plan(false).Warning
		if problem == nil {
			continue
		}
		f := Finding{Level: Broken, Message: problem.Error() + ", so a boot may not do what you last asked"}
		f.Fix = fmt.Sprintf("say what you want with %s or %s, which writes the file anew",
			e.command("-p %s gateway start", p.Name), e.command("-p %s gateway stop", p.Name))
		switch {
		case e.isPaused(p):
			f.Fix = "once it is resumed, " + f.Fix
		case p.service == nil:
			f.Fix = "in the running container, " + f.Fix
		default:
			f.repair = func(ctx context.Context) (string, error) { return e.recordIntent(ctx, p) }
		}
		e.addFor(p, f)
	}
	return "every gateway's saved state can be read"
}

// recordIntent has the supervisor save what it is doing already. It keeps a copy of a corrupt file.
func (e *examiner) recordIntent(ctx context.Context, p *profileInfo) (string, error) {
	action, word := control.Stop, profiles.Stopped
	if p.wanted() {
		action, word = control.Start, profiles.Running
	}
	_, err := e.supervisor.Do(ctx, paths.GatewayService(p.Name), action, false)
	if err == nil {
		err = p.Plan(false).Warning
	}
	return fmt.Sprintf("saved the gateway of %s as %s, as it is now", p.Name, word), err
}
