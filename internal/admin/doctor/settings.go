package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/egress"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/dotenv"
	"hermes-supervisor/internal/text/shellquote"
)

func (e *examiner) checkSettings(context.Context) string {
	for _, p := range e.profiles {
		e.checkEnvFile(p)
		e.checkTerminal(p)
	}
	return "every config.yaml and .env is valid"
}

func (e *examiner) checkEnvFile(p *profileInfo) {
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
			return "closed " + path + " to other users", safefile.Chmod(path, 0o600)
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

func (e *examiner) checkTerminal(p *profileInfo) {
	s, loadErr := settings.LoadPartly(p.Home)
	p.settings = s
	text, err := safefile.Read(p.ConfigFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		e.addFor(p, unreadable(p.ConfigFile(), err))
		return
	}
	if err = loadErr; p.env == nil { // What is wrong with .env has been said.
		s, err = settings.Parse(p.Home, text, nil, os.LookupEnv)
	}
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
		e.addFor(p, Finding{Level: Warning, Message: warning, Fix: "correct it in " + sourceOf(p, warning)})
	}
	if p.usable {
		e.checkForwarded(p)
		e.checkEgress(p)
		e.checkConflicts(p)
		e.checkAgentFolder(p)
	}
}

// checkConflicts repeats no value, since one may come from .env.
func (e *examiner) checkConflicts(p *profileInfo) {
	level := Note // With the built-in gateway an override is only that.
	if e.App {
		level = Warning
	}
	for _, c := range p.settings.Conflicts() {
		e.addFor(p, Finding{
			Level: level, Message: fmt.Sprintf("%s and terminal.%s in %s differ: the sandbox uses the variable, but Hermes Agent uses the file", c.Variable, c.Key, c.File),
			Fix: "remove " + c.Variable + ", or give both the same value",
		})
	}
}

// checkAgentFolder is for Hermes Agent, whose gateway falls back to its own home's path when
// terminal.cwd names no folder. In a sandbox that path is not on the volume.
func (e *examiner) checkAgentFolder(p *profileInfo) {
	s := p.settings
	named := s.Source("cwd") != settings.SourceDefault && (strings.HasPrefix(s.Cwd, "/") || strings.HasPrefix(s.Cwd, "~"))
	if os.Getenv("HERMES_DOCKER_BINARY") != "" && s.Backend == settings.DefaultBackend && !named {
		e.addFor(p, Finding{
			Level: Warning, Message: "terminal.cwd names no folder, so the agent's gateway works in one that is lost when its sandbox is replaced",
			Fix: "run " + e.command("-p %s config set terminal.cwd %s", p.Name, settings.Workspace) + ", and restart the gateway",
		})
	}
}

// sourceOf returns the place that a message about the settings begins with.
func sourceOf(p *profileInfo, message string) string {
	switch head, _, _ := strings.Cut(message, ": "); {
	case strings.HasPrefix(message, p.EnvFile()):
		return p.EnvFile()
	case strings.HasSuffix(head, " in the environment"):
		return head
	}
	return p.ConfigFile()
}

func (e *examiner) wrongSetting(p *profileInfo, err error) Finding {
	f := Finding{Level: e.sandboxFault(), Message: err.Error(), Fix: "correct " + sourceOf(p, err.Error())}
	if wrong, ok := errors.AsType[*settings.Error](err); ok && strings.HasPrefix(wrong.Source, settings.Variable(wrong.Key)) {
		f.Fix = "correct or remove " + wrong.Source
	} else if ok {
		f.Fix += ", or go back to the default with " + e.command("-p %s config unset terminal.%s", p.Name, wrong.Key)
	}
	return f
}

func (e *examiner) checkForwarded(p *profileInfo) {
	fix := func(name string) string {
		return "run " + e.command("-p %s secret set %s --forward", p.Name, shellquote.IfNeeded(name))
	}
	for _, name := range p.settings.ForwardEnv {
		if _, set := p.settings.Forwarded[name]; !set {
			e.addFor(p, Finding{Level: Warning, Message: name + " is to be forwarded to the sandbox, but has no value", Fix: fix(name)})
		}
	}
	for _, secret := range p.settings.Hidden {
		if secret.Value == "" {
			e.addFor(p, Finding{
				Level: Warning, Message: secret.Name + " is in terminal.egress_secrets, but has no value",
				Fix: "run " + e.command("-p %s secret set %s", p.Name, shellquote.IfNeeded(secret.Name)),
			})
		}
	}
	_, rootsErr := egress.FileRoots(p.settings)
	for _, err := range []error{rootsErr, p.settings.CheckCredentialFiles()} {
		if err != nil {
			e.addFor(p, e.wrongSetting(p, err))
		}
	}
	for _, name := range p.settings.MissingSkillEnv() {
		if !slices.Contains(p.settings.ForwardEnv, name) {
			e.addFor(p, Finding{Level: Note, Message: "a skill needs " + name + ", which sandbox commands do not get", Fix: fix(name)})
		}
	}
}
