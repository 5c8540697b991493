package reconcile

import (
	"context"
	"testing"
	"time"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/testutil/check"
)

func noServer(string, string) (services.Spec, bool) { return services.Spec{}, false }

func withServer(profile, socket string) (services.Spec, bool) {
	return template(true)(profile, socket), true
}

func (f *fixture) awaitServer(want func(services.Status) bool) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	_, err := f.Loop.Await(ctx, "sandbox:coder", want)
	f.must(err)
}

func serverIs(state services.State) func(services.Status) bool {
	return func(s services.Status) bool { return s.State == state }
}

func serverGone(s services.Status) bool { return s.Spec == nil }

// need returns the service that a caller is told to wait for, or "".
func (f *fixture) need(profile string) string {
	f.t.Helper()
	status, expected, err := f.NeedServer(f.t.Context(), profile)
	if f.must(err); !expected {
		return ""
	}
	return status.Spec.Name
}

func TestTheServerStartsWithTheGatewayOrOnUseAndStopsOnlyAfterIt(t *testing.T) {
	f := beforeBoot(t)
	f.ServerTemplate = withServer
	check.Equal(t, f.need("coder"), "")
	f.Restore()
	f.awaitServer(serverIs(services.Stopped))
	f.must(f.ask(services.ActionUp))
	f.awaitServer(serverIs(services.Running))

	f.must(f.ServerIdle(t.Context(), "coder"))
	f.must(f.ask(services.ActionDown))
	status, err := f.Loop.Status("sandbox:coder")
	f.must(err)
	check.Equal(t, status.State, services.Running)
	f.must(f.ServerIdle(t.Context(), "coder"))
	f.awaitServer(serverIs(services.Stopped))

	check.Equal(t, f.need("coder"), "sandbox:coder")
	f.awaitServer(serverIs(services.Running))
	f.await(services.Stopped)
	check.Equal(t, f.need("nobody"), "")
}

func TestAServerOnDemandWaitsForACommand(t *testing.T) {
	f := beforeBoot(t)
	f.ServerTemplate = func(profile, socket string) (services.Spec, bool) { return template(false)(profile, socket), true }
	f.Restore()
	f.must(f.ask(services.ActionUp))
	status, err := f.Loop.Status("sandbox:coder")
	f.must(err)
	check.Equal(t, status.WantedUp, false)
	check.Equal(t, f.need("coder"), "sandbox:coder")
	f.awaitServer(serverIs(services.Running))
}

func TestAStoppedBuiltInGatewayIsNotStartedByACommand(t *testing.T) {
	f := newFixture(t)
	check.Equal(t, f.need("coder"), "gateway-coder")
	f.must(f.ask(services.ActionDown))
	check.Equal(t, f.need("coder"), "")
	f.await(services.Stopped)
}

func TestTheServerFollowsAnEditOfTheGatewayAndAHold(t *testing.T) {
	f := newFixture(t)
	f.Reconfigure(template(true), withServer, services.Apply{})
	f.awaitServer(serverIs(services.Running))

	release, err := f.Hold(t.Context(), "coder")
	f.must(err)
	_, err = f.Loop.Status("sandbox:coder")
	check.Equal(t, err != nil, true)
	release()
	f.awaitServer(serverIs(services.Running))

	f.Reconfigure(template(true), noServer, services.Apply{})
	f.awaitServer(serverGone)
}
