// Package launchtest runs a service loop with real processes, for tests that need no container.
package launchtest

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/logs"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/launch"
	"hermes-supervisor/internal/supervisor/reaper"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/testutil/check"
)

// A process can have only one reaper, since each collects every child.
var sharedReaper = sync.OnceValues(reaper.NewReaper)

// Rig is a running loop and its launcher.
type Rig struct {
	Loop    *services.Loop
	Outputs *launch.Outputs

	t       *testing.T
	console string
}

// Start runs a loop whose services inherit PATH and env, and are stopped when the test ends.
// observe, unless nil, is given each effect after the launcher.
func Start(t *testing.T, observe func(services.Effect), env ...string) *Rig {
	t.Helper()
	children, err := sharedReaper()
	check.Must(t, err)
	console, err := os.Create(filepath.Join(t.TempDir(), "console"))
	check.Must(t, err)
	hub, err := logs.NewHub(console, func(string) {})
	check.Must(t, err)
	r := &Rig{Loop: services.NewLoop(), Outputs: launch.NewOutputs(hub), t: t, console: console.Name()}
	env = append(env, "PATH="+os.Getenv("PATH"))
	launcher, err := launch.New(r.Loop, children, r.Outputs, zerolog.Nop(), func() []string { return env })
	check.Must(t, err)

	ctx, cancel := context.WithCancel(context.Background())
	quiet := make(chan struct{})
	go r.Loop.Run(ctx, func(effect services.Effect) {
		if _, over := effect.(services.Quiet); over {
			close(quiet)
		}
		launcher.Perform(effect)
		if observe != nil {
			observe(effect)
		}
	})
	t.Cleanup(func() {
		r.Loop.Post(services.Shutdown{})
		<-quiet
		cancel()
		launcher.DropInputs()
		hub.Close()
		check.Must(t, console.Close())
	})
	return r
}

// User is whoever runs the test.
func User() identity.Identity {
	return identity.Identity{Name: "tester", Home: "/", UID: os.Geteuid(), GID: os.Getegid()}
}

// Spec returns an enabled service that runs a shell script, and is not restarted.
func Spec(name, script string) *services.Spec {
	return &services.Spec{
		Name: name, Enabled: true, Logs: services.Logs{Console: true},
		Process: services.Process{Command: []string{"sh", "-c", script}, User: User()},
		Restart: services.Restart{Policy: services.Never},
		Stop:    services.Stop{Signal: syscall.SIGTERM, Timeout: check.Timeout},
	}
}

// Apply registers services.
func (r *Rig) Apply(specs ...*services.Spec) { r.Loop.Post(services.Apply{Specs: specs}) }

// Await waits until a service meets a condition, and returns its status.
func (r *Rig) Await(name string, until func(services.Status) bool) services.Status {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), check.Timeout)
	defer cancel()
	status, err := r.Loop.Await(ctx, name, until)
	if err != nil {
		status, _ = r.Loop.Status(name) // Only for the message.
		r.t.Fatalf("gave up waiting for %s, which is %q: %s", name, status.State, status.Reason)
	}
	return status
}

// AwaitState waits until a service is in a state.
func (r *Rig) AwaitState(name string, state services.State) services.Status {
	r.t.Helper()
	return r.Await(name, func(s services.Status) bool { return s.State == state })
}

// AwaitOutput waits until the services have printed text.
func (r *Rig) AwaitOutput(text string) {
	r.t.Helper()
	check.Eventually(r.t, "the output "+text, func() bool {
		printed, err := os.ReadFile(r.console)
		check.Must(r.t, err)
		return strings.Contains(string(printed), text)
	})
}
