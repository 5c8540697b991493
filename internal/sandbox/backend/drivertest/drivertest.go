// Package drivertest is the conformance suite that every backend must pass, against its real engine.
package drivertest

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

// Subject is a backend under test.
type Subject struct {
	Kind driver.Kind
	// Sandboxd is the path of that program.
	Sandboxd string
	// Terminal has the settings that the backend needs, as the inside of a YAML flow mapping.
	Terminal string
	// Prepare, if set, is given each new data volume.
	Prepare func(t *testing.T, volume string)
	// Transport is what the status of a running sandbox has to name.
	Transport string
	// Destroy ends a running sandbox as an outsider would, with no word to its backend.
	Destroy func(t *testing.T, service sandbox.Service, box sandbox.Sandbox)
}

// Run runs the suite. Each case has a volume of its own, and removes its sandboxes.
func Run(t *testing.T, subject Subject) {
	first := func(t *testing.T) *profile {
		volume := t.TempDir()
		if subject.Prepare != nil {
			subject.Prepare(t, volume)
		}
		return newProfile(t, subject, volume, "first")
	}
	// It is timed, and so runs before the others start.
	t.Run("warm commands share one sandboxd", func(t *testing.T) { warmCommandsShareOneSandboxd(first(t)) })
	for name, test := range map[string]func(*profile){
		"looking makes no sandbox":                  lookingMakesNoSandbox,
		"commands run, and a new process goes on":   commandsRunAndANewProcessGoesOn,
		"files outlive the sandbox until a purge":   filesOutliveTheSandboxUntilAPurge,
		"tasks and profiles stay apart":             tasksAndProfilesStayApart,
		"an unshared sandbox ends with its process": anUnsharedSandboxEndsWithItsProcess,
		"a stop ends processes, and keeps files":    aStopEndsProcessesAndKeepsFiles,
		"usage is measured":                         usageIsMeasured,
		"files go in and out":                       filesGoInAndOut,
		"bulk input arrives whole":                  bulkInputArrivesWhole,
		"a terminal outlives its process":           aTerminalOutlivesItsProcess,
		"a port is listed and reached":              aPortIsListedAndReached,
		"a checkpoint brings files back":            aCheckpointBringsFilesBack,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(first(t))
		})
	}
}

// profile is a profile and the pool of one process on it.
type profile struct {
	*sandbox.Pool
	t       *testing.T
	subject Subject
	owner   driver.Profile
	driver  driver.Driver
}

func newProfile(t *testing.T, subject Subject, volume, name string) *profile {
	p := &profile{t: t, subject: subject, owner: driver.Profile{Volume: volume, Name: name, Home: filepath.Join(volume, "profiles", name)}}
	check.Must(t, os.MkdirAll(p.owner.Home, 0o755))
	p.configure("")
	p.open()
	t.Cleanup(func() {
		ctx, d := context.WithoutCancel(t.Context()), subject.Kind.New(p.owner, subject.Sandboxd)
		check.Must(t, p.Close())
		check.Must(t, d.RemoveProfile(ctx, p.settings(), driver.Removal{Purge: true}))
		if files, ok := d.(driver.RootFiles); ok && os.Geteuid() != 0 {
			check.Must(t, files.Reclaim(ctx, p.owner.Home))
		}
		check.Must(t, d.Close(ctx))
	})
	return p
}

func (p *profile) configure(terminal string) {
	entries := strings.Trim(p.subject.Terminal+", "+terminal, ", ")
	p.write("config.yaml", "terminal: {backend: "+p.subject.Kind.Name+", "+entries+"}\n")
}

func (p *profile) write(name, text string) {
	check.Must(p.t, os.WriteFile(filepath.Join(p.owner.Home, name), []byte(text), 0o600))
}

func (p *profile) settings() settings.Settings {
	s, err := settings.Load(p.owner.Home)
	check.Must(p.t, err)
	return s
}

func (p *profile) open() {
	p.driver = p.subject.Kind.New(p.owner, p.subject.Sandboxd)
	p.Pool = sandbox.NewPool(sandbox.Config{
		Settings: func() (settings.Settings, error) { return settings.Load(p.owner.Home) },
		Backends: map[string]sandbox.Backend{p.subject.Kind.Name: p.driver},
	})
}

// restart stands for the end of one process and the start of another.
func (p *profile) restart() {
	check.Must(p.t, p.Close())
	p.open()
}

// sh runs a line that must succeed, and returns its output without the space around it.
func (p *profile) sh(task, line string) string {
	p.t.Helper()
	var out strings.Builder
	result, err := p.Exec(p.t.Context(), sandbox.Command{Task: task, Line: line}, sandbox.Streams{Stdout: &out, Stderr: &out})
	if err != nil || result.ExitCode != 0 {
		p.t.Fatalf("%s: exit code %d, %v: %s", line, result.ExitCode, err, &out)
	}
	return strings.TrimSpace(out.String())
}

func (p *profile) status(task string) sandbox.Status {
	p.t.Helper()
	status, err := p.Status(p.t.Context(), task)
	check.Must(p.t, err)
	return status
}

// tasks names the tasks that have a sandbox.
func (p *profile) tasks() string {
	p.t.Helper()
	list, err := p.List(p.t.Context(), false)
	check.Must(p.t, err)
	var names []string
	for _, box := range list {
		check.Equal(p.t, box.Profile, p.owner.Name)
		names = append(names, box.Task)
	}
	return strings.Join(names, " ")
}
