package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/dotenv"
	"hermes-supervisor/internal/text/shellquote"
)

// patient is a profile and what the checks have learned of it.
type patient struct {
	profiles.Profile
	// service is nil unless a supervisor here has its gateway.
	service *control.Service
	// env is nil when its .env is broken.
	env map[string]string
	// settings are the defaults unless usable is set.
	settings settings.Settings
	usable   bool
	// diagnosis is nil unless its engine answered.
	diagnosis *driver.Diagnosis
}

func (p *patient) wanted() bool {
	if p.service != nil {
		return p.service.Wanted == "up"
	}
	return p.Plan(p.Name == profiles.Default).Start
}

func (e *exam) addFor(p *patient, f Finding) {
	f.Profiles = []string{p.Name}
	e.add(f)
}

// sandboxFault is the level of a fault that stops only our own sandboxes.
func (e *exam) sandboxFault() Level {
	if e.App {
		return Warning
	}
	return Broken
}

func (e *exam) checkProfiles(context.Context) string {
	names, skipped, err := e.Volume.List()
	if err != nil {
		e.add(Finding{Level: Broken, Message: err.Error(), Fix: "make " + e.Volume.Dir() + " a folder that the service user can read"})
	}
	for _, name := range names {
		e.patients = append(e.patients, &patient{Profile: e.Volume.At(name), service: e.gatewayOf(name)})
	}
	for _, name := range skipped {
		// These are the folders in which profile commands work, and which they clear away.
		if !strings.HasPrefix(name, ".work-") {
			e.add(e.notAProfile(name))
		}
	}
	return count(len(names), "profile", "profiles")
}

func (e *exam) gatewayOf(profile string) *control.Service {
	if e.status == nil {
		return nil
	}
	if at := slices.IndexFunc(e.status.Services, func(s control.Service) bool { return s.Profile == profile }); at >= 0 {
		return &e.status.Services[at]
	}
	return nil
}

func (e *exam) notAProfile(name string) Finding {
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

func (e *exam) checkSettings(context.Context) string {
	for _, p := range e.patients {
		e.checkEnvFile(p)
		e.checkTerminal(p)
	}
	return "every config.yaml and .env is valid"
}

func (e *exam) checkEnvFile(p *patient) {
	path := p.EnvFile()
	values, err := dotenv.Load(path)
	switch _, mistake := errors.AsType[*dotenv.Error](err); {
	case err == nil:
		p.env = values
	case errors.Is(err, fs.ErrNotExist):
		p.env = map[string]string{}
	case mistake:
		e.addFor(p, Finding{Level: Broken, Message: err.Error(), Fix: "correct that line, or remove it"})
	default:
		e.addFor(p, unreadable(path, err))
	}
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Mode&0o007 == 0 {
		return
	}
	f := Finding{
		Level: Warning, Message: fmt.Sprintf("%s holds secrets, and is open to every user (mode %04o)", path, stat.Mode&0o777),
		Fix: "run `chmod 600 " + shellquote.IfNeeded(path) + "`",
	}
	// Closing another's file would shut the service user out too.
	if int(stat.Uid) == os.Geteuid() {
		f.repair = func(context.Context) (string, error) {
			return "closed " + path + " to other users", os.Chmod(path, 0o600)
		}
		e.addFor(p, f)
	}
}

func unreadable(path string, err error) Finding {
	f := Finding{Level: Broken, Message: "cannot " + err.Error(), Fix: "put a text file of less than 1 MB there, or remove what is there"}
	if errors.Is(err, fs.ErrPermission) {
		f.Fix = "give it to the service user, and run `chmod u+rw " + shellquote.IfNeeded(path) + "`"
	}
	return f
}

func (e *exam) checkTerminal(p *patient) {
	p.settings = settings.Defaults(p.Home)
	text, err := safefile.Read(p.ConfigFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		e.addFor(p, unreadable(p.ConfigFile(), err))
		return
	}
	s, err := settings.Parse(p.Home, text, p.env, os.LookupEnv)
	if err == nil {
		err = backend.CheckValues(s)
	}
	if err != nil {
		for _, problem := range each(err) {
			e.addFor(p, e.wrongSetting(p, problem))
		}
		return
	}
	p.settings, p.usable = s, p.env != nil
	if err := backend.CheckUse(s); err != nil {
		e.addFor(p, explained(e.sandboxFault(), err, "set terminal.backend to "+settings.DefaultBackend))
	}
	for _, warning := range s.Warnings {
		e.addFor(p, Finding{Level: Warning, Message: warning, Fix: "correct it in " + p.ConfigFile()})
	}
	if p.usable {
		e.checkForwarded(p)
	}
}

func (e *exam) wrongSetting(p *patient, err error) Finding {
	f := Finding{Level: e.sandboxFault(), Message: err.Error(), Fix: "correct " + p.ConfigFile()}
	if wrong, ok := errors.AsType[*settings.Error](err); ok && strings.HasPrefix(wrong.Source, settings.Variable(wrong.Key)) {
		f.Fix = "correct or remove " + wrong.Source
	} else if ok {
		f.Fix += ", or go back to the default with " + e.command("-p %s config unset terminal.%s", p.Name, wrong.Key)
	}
	return f
}

func (e *exam) checkForwarded(p *patient) {
	fix := func(name string) string {
		return "run " + e.command("-p %s secret set %s --forward", p.Name, shellquote.IfNeeded(name))
	}
	for _, name := range p.settings.ForwardEnv {
		if _, set := p.settings.Forwarded[name]; !set {
			e.addFor(p, Finding{Level: Warning, Message: name + " is to be forwarded to the sandbox, but has no value", Fix: fix(name)})
		}
	}
	for _, name := range p.settings.MissingSkillEnv() {
		if !slices.Contains(p.settings.ForwardEnv, name) {
			e.addFor(p, Finding{Level: Note, Message: "a skill needs " + name + ", which sandbox commands do not get", Fix: fix(name)})
		}
	}
}

func (e *exam) checkState(context.Context) string {
	for _, p := range e.patients {
		problem := p.Plan(false).Warning
		if problem == nil {
			continue
		}
		f := Finding{Level: Broken, Message: problem.Error() + ", so a boot may not do what you last asked"}
		f.Fix = fmt.Sprintf("say what you want with %s or %s, which writes the file anew",
			e.command("-p %s gateway start", p.Name), e.command("-p %s gateway stop", p.Name))
		if p.service == nil {
			f.Fix = "in the running container, " + f.Fix
		} else {
			f.repair = func(ctx context.Context) (string, error) { return e.recordIntent(ctx, p) }
		}
		e.addFor(p, f)
	}
	return "every gateway's saved state can be read"
}

// recordIntent has the supervisor save what it is doing already. It keeps a copy of a corrupt file.
func (e *exam) recordIntent(ctx context.Context, p *patient) (string, error) {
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
