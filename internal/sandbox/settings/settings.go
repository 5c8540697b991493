// Package settings reads a profile's sandbox settings: the `terminal:` section of its config.yaml,
// overridden by TERMINAL_* variables in its .env and, above those, in the environment. What none of them
// sets comes from `terminal:` in supervisor.yaml.
package settings

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/sys/policy"
)

// Defaults that other packages treat specially.
const (
	DefaultBackend = "docker"
	DefaultImage   = "nikolaik/python-nodejs:python3.11-nodejs20"
	Workspace      = "/workspace"
)

// Settings are the values in force for one profile. A limit or timeout of 0 is none.
type Settings struct {
	Backend  string // any name is kept; the registry of backends judges it
	Image    string
	Cwd      string // as written; see Workdir
	Timeout  time.Duration
	Lifetime time.Duration
	// IdleStop is how long a sandbox may go unused before it is stopped; 0 is for ever.
	IdleStop time.Duration

	// PreviewDomain is where links lead; see PreviewURL.
	PreviewDomain string

	CPU      float64
	MemoryMB int64
	DiskMB   int64
	Pids     int64
	ShmSize  int64 // bytes; 0 is the engine's default

	CheckpointEvery   time.Duration
	CheckpointKeep    int
	CheckpointMaxSize int64 // bytes, for each task

	Persistent             bool
	PersistAcrossProcesses bool
	OrphanReaper           bool
	Network                bool
	MountCwd               bool
	RunAsHostUser          bool
	SnapCompat             bool

	AuditDays    int64 // 0 keeps no audit record
	AuditMaxSize int64 // bytes
	Egress       Egress

	Kubernetes Kubernetes

	SandboxDir      string   // absolute
	CredentialFiles []string // relative to the profile's home
	Volumes         []string
	ExtraArgs       []string

	Env             map[string]string // docker_env; it travels with each command, not in the container's config
	ForwardEnv      []string
	Passthrough     []string
	ForwardSkillEnv bool
	// Forwarded holds the current value of each variable that is passed on to commands. These are secrets.
	Forwarded map[string]string
	// Hidden holds the variables of egress_secrets, the longest value first. None is in Forwarded.
	Hidden []HiddenSecret

	// InitFiles are read by the login shell whose variables commands get. With none, SourceBashrc
	// has bash read the usual ones.
	InitFiles    []string
	SourceBashrc bool

	SSH            SSH
	ApptainerImage string // as written

	// Policy is root's isolation policy, or nil when isolation is off.
	Policy *policy.Policy

	// Warnings are things to tell the user that stop nothing, such as an unknown key.
	Warnings []string

	home           string
	sources        map[string]string
	overridden     map[string]override
	defaults       policy.Defaults
	asDefault      map[string]bool // the keys whose value is that of root's default
	externalSkills []string        // absolute
	lacksTerminal  bool            // It is false for a config.yaml that does not parse.
	partial        bool
	// decisive is what Remember stores.
	decisive []string
}

// Parse returns the settings that config.yaml's bytes, the values in .env and the environment give.
func Parse(home string, config []byte, secrets map[string]string, lookupEnv func(string) (string, bool)) (Settings, error) {
	return whole(parsePartly(policy.InForce, home, config, secrets, lookupEnv))
}

// ParseUnder is Parse under a given policy, and not the one in force.
func ParseUnder(p *policy.Policy, home string, config []byte, secrets map[string]string, lookupEnv func(string) (string, bool)) (Settings, error) {
	return whole(parseUnder(p, home, config, secrets, lookupEnv))
}

// whole keeps a caller that overlooks an error from using what could be read.
func whole(s Settings, err error) (Settings, error) {
	if err != nil {
		return Settings{}, err
	}
	return s, nil
}

// parsePartly returns the keys that are right, beside the error about the others.
func parsePartly(under policySource, home string, config []byte, secrets map[string]string, lookupEnv func(string) (string, bool)) (Settings, error) {
	p, err := under()
	if err != nil {
		return Defaults(home), err
	}
	return parseUnder(p, home, config, secrets, lookupEnv)
}

func parseUnder(p *policy.Policy, home string, config []byte, secrets map[string]string, lookupEnv func(string) (string, bool)) (Settings, error) {
	s := Defaults(home)
	defaults, err := policy.DefaultsInForce()
	if s.Policy, s.defaults = p, defaults; err != nil {
		return s, err
	}
	section, err := readSection(filepath.Join(home, configName), config)
	if err != nil {
		if p != nil || len(defaults) > 0 { // Root's values hold whatever becomes of the file.
			s, _ = parseUnder(p, home, nil, nil, lookupEnv)
			s.lacksTerminal = false
		}
		return s, err
	}
	s.Warnings, s.lacksTerminal = slices.Clone(section.warnings), !section.hasTerminal
	problems := slices.Clone(section.mistakes)
	for _, k := range keys() {
		in, found := section.values[k.name]
		if variable, set := variableOf(k.name, home, secrets, lookupEnv); set {
			if found {
				s.overridden[k.name] = override{in, variable}
			}
			in, found = variable, true
		}
		if s.IsPinned(k.name) {
			in, found = s.pinOver(k, in, found)
		}
		if value, hasDefault := defaults[k.name]; hasDefault {
			if !found {
				in, found = pinned(value), true
			}
			s.asDefault[k.name] = k.sameValue(in, pinned(value))
		}
		if found {
			problems = append(problems, s.set(k, in))
		}
	}
	if err := s.resolvePaths(home); errors.Join(problems...) == nil {
		problems = []error{err}
	}
	for _, dir := range section.externalSkills {
		s.externalSkills = append(s.externalSkills, expandPath(home, dir, func(name string) (string, bool) { return lookUp(name, s.visible(lookupEnv), secrets) }))
	}
	problems = append(problems, s.hide(s.hidable(lookupEnv), secrets), s.isolate(secrets, lookupEnv))
	s.forward(s.forwardable(lookupEnv), secrets)
	s.warnOfReferences()
	return s, errors.Join(problems...)
}

// variableOf returns the variable that overrides a key, if it is set and not empty.
func variableOf(key, home string, secrets map[string]string, lookupEnv func(string) (string, bool)) (input, bool) {
	variable := Variable(key)
	if text, _ := lookupEnv(variable); strings.TrimSpace(text) != "" {
		return input{text: text, source: variable + " in the environment"}, true
	}
	if text := secrets[variable]; strings.TrimSpace(text) != "" {
		return input{text: text, source: variable + " in " + filepath.Join(home, envName), secret: true}, true
	}
	return input{}, false
}

// lookUp reads a variable from the environment, or else from .env.
func lookUp(name string, lookupEnv func(string) (string, bool), secrets map[string]string) (string, bool) {
	if value, ok := lookupEnv(name); ok {
		return value, true
	}
	value, ok := secrets[name]
	return value, ok
}

// set leaves the settings as they are if the value is wrong.
func (s *Settings) set(k key, in input) error {
	err := k.assign(new(Settings), in)
	if _, isLenient := k.of(s).(lenient); isLenient && err != nil {
		s.Warnings = append(s.Warnings, err.Error()+"; the default is used")
		return nil
	} else if err != nil {
		return err
	}
	s.sources[k.name] = in.source
	return k.assign(s, in)
}

// Defaults are the settings of a profile that sets nothing.
func Defaults(home string) Settings {
	return Settings{
		Backend: DefaultBackend, Image: DefaultImage, Cwd: Workspace,
		Timeout: 180 * time.Second, Lifetime: 300 * time.Second,
		AuditDays: DefaultAuditDays, AuditMaxSize: DefaultAuditMaxSize,
		PreviewDomain: "localhost", SSH: SSH{Port: "22"},
		CPU: 1, MemoryMB: 5120, DiskMB: 51200, Pids: 256, ShmSize: 1 << 30,
		CheckpointKeep: 20, CheckpointMaxSize: 10 << 30,
		Persistent: true, PersistAcrossProcesses: true, OrphanReaper: true, Network: true, SourceBashrc: true,
		SandboxDir: filepath.Join(home, "sandboxes"),
		Forwarded:  map[string]string{},
		home:       home,
		sources:    map[string]string{},
		overridden: map[string]override{},
		asDefault:  map[string]bool{},
	}
}

// resolvePaths applies the rules that need the profile's home, or two keys at once.
func (s *Settings) resolvePaths(home string) error {
	s.Egress.resolvePaths(home)
	if !filepath.IsAbs(s.SandboxDir) {
		s.SandboxDir = filepath.Join(home, strings.TrimPrefix(s.SandboxDir, "~/"))
	}
	s.SandboxDir = filepath.Clean(s.SandboxDir)
	if rel, err := filepath.Rel(s.SandboxDir, home); err == nil && filepath.IsLocal(rel) {
		return s.Errorf("sandbox_dir", "%s holds the profile itself; name a folder that is only for sandboxes", s.SandboxDir)
	}
	for i, file := range s.CredentialFiles {
		rel := filepath.Clean(strings.TrimPrefix(file, "~/.hermes/"))
		if inside, err := filepath.Rel(home, rel); err == nil && filepath.IsAbs(rel) {
			rel = inside
		}
		if !filepath.IsLocal(rel) || rel == "." {
			return s.Errorf("credential_files", "%q is not inside the profile; give a path relative to %s", file, home)
		}
		s.CredentialFiles[i] = rel
	}
	if s.MountCwd && (!filepath.IsAbs(s.Cwd) || s.Source("cwd") == SourceDefault) {
		return s.Errorf("docker_mount_cwd_to_workspace", "set terminal.cwd to the absolute path of the folder to mount")
	}
	return nil
}

// Workdir is where a new shell starts in the sandbox: an absolute path, "~", or one that starts with "~/".
func (s Settings) Workdir() string {
	if s.Cwd == "~" || strings.HasPrefix(s.Cwd, "~/") || path.IsAbs(s.Cwd) {
		return s.Cwd
	}
	return path.Join(Workspace, s.Cwd)
}

// ReapAge is how long a stopped sandbox is kept.
func (s Settings) ReapAge() time.Duration {
	return max(2*s.Lifetime, s.Lifetime, 120*time.Second) // the middle term covers an overflow
}

// HowToSet tells the user how to give a key this value, in the place that now decides it.
func (s Settings) HowToSet(key, value string) string {
	if strings.HasPrefix(s.Source(key), Variable(key)) {
		return "set that variable to " + value
	}
	return fmt.Sprintf("run `%s terminal.%s %s`", s.Command("config set"), key, value)
}

// namedProfile is the profile's name, or empty for the default one.
func (s Settings) namedProfile() string {
	if filepath.Base(filepath.Dir(s.home)) != "profiles" {
		return ""
	}
	return filepath.Base(s.home)
}

// Errorf makes an error about a key's value that names the key and its source. It leaves out a value from .env.
func (s Settings) Errorf(key, format string, args ...any) error {
	return &Error{Key: key, Source: s.Source(key), Err: s.withoutSecrets(key, fmt.Errorf(format, args...))}
}

// Error is a wrong value.
type Error struct {
	Key    string
	Source string
	Err    error
}

func (e *Error) Error() string {
	if e.Source == "" {
		return fmt.Sprintf("terminal.%s: %v", e.Key, e.Err)
	}
	return fmt.Sprintf("terminal.%s (%s): %v", e.Key, e.Source, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }
