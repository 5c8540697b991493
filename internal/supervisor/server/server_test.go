package server

import (
	"context"
	"errors"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/s6/overlay"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/launch/launchtest"
	"hermes-supervisor/internal/supervisor/server/journal"
	"hermes-supervisor/internal/testutil/check"
)

const idle = "exec sleep 1000"

// fixture is a server of a plain init, and a client of its socket.
type fixture struct {
	*launchtest.Rig
	server *Server
	client *control.Client
}

func serve(t *testing.T, changes ...func(*Server)) *fixture {
	t.Helper()
	events := journal.New(zerolog.Nop())
	rig := launchtest.Start(t, func(effect services.Effect) {
		if note, ok := effect.(services.Note); ok {
			events.Note(note)
		}
	})
	s6 := overlay.New(overlay.Options{Alone: true})
	s6.Boot(t.Context(), rig.Loop, func() {}, nil)
	s := &Server{Loop: rig.Loop, Outputs: rig.Outputs, Journal: events, S6: s6, UID: serviceUser, ConfigError: func() error { return nil }}
	for _, change := range changes {
		change(s)
	}
	dir, err := os.MkdirTemp("", "control") // The test's own folder can be too long for a socket.
	check.Must(t, err)
	socket := filepath.Join(dir, "sock")
	listener, err := net.Listen("unix", socket)
	check.Must(t, err)
	t.Cleanup(func() { check.Must(t, errors.Join(listener.Close(), os.RemoveAll(dir))) })
	go s.Serve(listener) //nolint:errcheck // It ends when the listener is closed.
	return &fixture{rig, s, control.NewClient(socket)}
}

// The ids of users who do not run the test.
const serviceUser, otherUser = 61001, 61002

// statusFor answers a request as if the kernel had said that uid sent it.
func (f *fixture) statusFor(t *testing.T, uid int, request string) int {
	method, path, _ := strings.Cut(request, " ")
	w := httptest.NewRecorder()
	f.server.routes().ServeHTTP(w, httptest.NewRequestWithContext(context.WithValue(t.Context(), peerKey{}, caller{uid: uid}), method, path, nil))
	return w.Code
}

func refusal(t *testing.T, err error) *control.Error {
	t.Helper()
	refused, ok := errors.AsType[*control.Error](err)
	if !ok {
		t.Fatalf("got %v, want a refusal", err)
	}
	return refused
}

func TestActionsAnswerWithTheirOutcome(t *testing.T) {
	f, ctx := serve(t), t.Context()
	web := launchtest.Spec("web", "echo >&3; "+idle)
	web.Enabled, web.Ready.NotifyFD = false, 3
	f.Apply(web)
	pids := make(map[int]bool)
	for _, step := range []struct {
		action control.Action
		state  string
	}{{control.Start, "running"}, {control.Restart, "running"}, {control.Stop, "stopped"}} {
		service, err := f.client.Do(ctx, "web", step.action, true)
		check.Must(t, err)
		check.Equal(t, service.State, step.state)
		pids[service.PID] = true
	}
	check.Equal(t, len(pids), 3)

	var kinds []string
	check.Must(t, f.client.Events(ctx, false, func(e control.Event) error { kinds = append(kinds, e.Kind); return nil }))
	check.Equal(t, strings.Join(kinds, " "), "start ready stop exit start ready stop exit")

	_, err := f.client.Signal(ctx, "web", "HUP")
	check.Equal(t, refusal(t, err).Code, control.CodeNotRunning)
	_, err = f.client.Do(ctx, "wbe", control.Start, true)
	check.Equal(t, refusal(t, err).Code, control.CodeUnknown)
}

func TestAFailedStartComesWithItsLogAndSpoilsTheHealth(t *testing.T) {
	f, spec := serve(t), launchtest.Spec("db", "echo the port is taken; exit 3")
	spec.Oneshot = true
	f.Apply(spec)
	f.AwaitOutput("the port is taken")
	f.AwaitState("db", services.Failed)
	_, err := f.client.Do(t.Context(), "db", control.Start, true)
	check.Equal(t, refusal(t, err).Code, control.CodeStartFailed)
	check.Contains(t, strings.Join(refusal(t, err).Log, "\n"), "the port is taken")

	health, err := f.client.Health(t.Context())
	check.Must(t, err)
	check.Equal(t, health.Healthy, false)
	check.Contains(t, strings.Join(health.Problems, "\n"), "db is failed: exited with code 3")
}

func TestTerminateRestartsWhereAPlainSignalIsACrash(t *testing.T) {
	f := serve(t)
	f.Apply(launchtest.Spec("web", idle))
	first := f.AwaitState("web", services.Running)
	_, err := f.client.Terminate(t.Context(), "web")
	check.Must(t, err)
	second := f.Await("web", func(s services.Status) bool { return s.State == services.Running && s.PID != first.PID })
	check.Equal(t, second.Restarts, 0)

	_, err = f.client.Signal(t.Context(), "web", "TERM")
	check.Must(t, err)
	f.AwaitState("web", services.Failed)
}

func TestEachRouteChecksItsCaller(t *testing.T) {
	var ends atomic.Int32
	f := serve(t, func(s *Server) {
		s.Reload = func() error { return errors.New("line 3 is wrong") }
		s.Shutdown, s.Halt = func(int) { ends.Add(1) }, func() { ends.Add(1) }
	})
	f.Apply(launchtest.Spec("web", idle))
	for request, forServiceUser := range map[string]int{
		"GET /v1/status": 200, "GET /v1/health": 200, "GET /v1/services/web": 200, "GET /v1/services/none": 404,
		"GET /v1/events?follow=maybe": 400, "POST /v1/services/web/start?wait=false": 200, "POST /v1/services/web/explode": 404,
		"POST /v1/services/web/signal?signal=NOPE": 400, "POST /v1/reload": 422, "POST /v1/profiles/scan": 200,
		"POST /v1/profiles/x/hold": 200, "GET /v1/s6/selection": 200, "POST /v1/s6/change": 200, "POST /v1/s6/scan": 200,
		"POST /v1/shutdown": 403, "POST /v1/s6/halt": 403,
	} {
		if other, service := f.statusFor(t, otherUser, request), f.statusFor(t, serviceUser, request); other != 403 || service != forServiceUser {
			t.Errorf("%s: %d for another user and %d for the service user, want 403 and %d", request, other, service, forServiceUser)
		}
	}
	check.Equal(t, f.statusFor(t, 0, "POST /v1/shutdown?code=256"), 400)
	check.Equal(t, ends.Load(), 0)
	check.Must(t, f.client.Shutdown(t.Context(), 0))
	check.Eventually(t, "the shutdown", func() bool { return ends.Load() == 1 })
}

func TestClientsBeyondTheLimitAreTurnedAwayUntilOthersLeave(t *testing.T) {
	f := serve(t)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	f.Apply(launchtest.Spec("web", idle))
	f.AwaitState("web", services.Running)
	// A follower stays connected, and its first event shows that it has been counted.
	for range maxClients {
		connected := make(chan error, 2)
		go func() {
			connected <- f.client.Events(ctx, true, func(control.Event) error { connected <- nil; return nil })
		}()
		check.Must(t, <-connected)
	}
	if _, err := f.client.Status(t.Context()); err == nil {
		t.Fatal("one client too many was answered")
	}
	leave()
	check.Eventually(t, "an answer", func() bool { _, err := f.client.Status(t.Context()); return err == nil })
}

func TestAGatewayThatTheDefaultOneServesIsHealthy(t *testing.T) {
	volume := profiles.Volume(t.TempDir())
	check.Must(t, os.WriteFile(volume.At(profiles.Default).StateFile(), []byte(`{"served_profiles": ["default", "served", "crashed"]}`), 0o600))
	f := serve(t, func(s *Server) { s.Volume = volume })
	f.Apply(launchtest.Spec("gateway-default", idle))
	f.AwaitState("gateway-default", services.Running)
	for name, script := range map[string]string{"served": "exit 78", "unserved": "exit 78", "crashed": "exit 1"} {
		f.Apply(launchtest.Spec("gateway-"+name, script))
		f.AwaitState("gateway-"+name, services.Failed)
	}
	problems := func() string {
		health, err := f.client.Health(t.Context())
		check.Must(t, err)
		return strings.Join(health.Problems, "\n")
	}
	check.Eventually(t, "the state file to be read", func() bool { return !strings.Contains(problems(), "gateway-served") })
	check.Contains(t, problems(), "gateway-unserved", "gateway-crashed")
	service, err := f.client.Service(t.Context(), "gateway-served")
	check.Must(t, err)
	check.Equal(t, service.State+" by "+service.ServedBy, "done by default")

	_, err = f.client.Do(t.Context(), "gateway-default", control.Stop, true)
	check.Must(t, err)
	check.Contains(t, problems(), "gateway-served")
}

func TestAPanicInAHandlerIsLoggedAndAnswered(t *testing.T) {
	logged, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check.Must(t, err)
	defer logged.Close()
	f := serve(t, func(s *Server) { s.Log, s.Reload = zerolog.New(logged), func() error { panic("a bug") } })
	_, err = f.client.Reload(t.Context())
	check.Equal(t, refusal(t, err).Code, control.CodeFailed)
	text, err := os.ReadFile(logged.Name())
	check.Must(t, err)
	for _, want := range []string{"POST /v1/reload", `"panic":"a bug"`, "postReload"} {
		check.Contains(t, string(text), want)
	}
	_, err = f.client.Status(t.Context())
	check.Must(t, err)
}
