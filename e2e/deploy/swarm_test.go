//go:build e2e

package deploy

import (
	"path/filepath"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/secondengine"
)

// task is a running container of the stack.
type task struct {
	engine *secondengine.Engine
	id     string
}

func (k task) hermes(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return k.engine.Docker(t, append([]string{"exec", k.id, "hermes"}, args...)...)
}

// successor waits for a healthy task other than this one.
func (k task) successor(t *testing.T) task {
	t.Helper()
	next := k
	harness.Eventually(t, "the swarm has a new, healthy task", func() bool {
		next.id = k.engine.Docker(t, "ps", "--quiet", "--filter", "name=hermes_supervisor", "--filter", "health=healthy").OK()
		return next.id != "" && next.id != k.id
	})
	return next
}

func TestSwarmReplacesAKilledTaskAndItsGatewaysComeBack(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	engine, image := secondengine.Start(t, "--iptables=false"), harness.BusyboxImage(t)
	engine.Load(t, harness.Image())
	engine.Load(t, image)
	engine.Docker(t, "swarm", "init", "--advertise-addr", "127.0.0.1").OK()
	engine.Docker(t, "node", "update", "--label-add", "hermes=true", engine.Docker(t, "node", "ls", "--quiet").OK()).OK()
	harness.Command(t, nil, "env", "IMAGE="+harness.Image(), "DOCKER_SOCKET="+engine.Socket, "docker", "--host", "unix://"+engine.Socket,
		"stack", "deploy", "--resolve-image", "never", "-c", filepath.Join(harness.Root(), "deploy", "swarm.yml"), "hermes").OK()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(engine.Docker(t, "stack", "ps", "--no-trunc", "hermes"))
		}
		engine.Docker(t, "swarm", "leave", "--force").OK()
	})

	first := task{engine: engine}.successor(t)
	for _, name := range []string{"coder", "idle"} {
		first.hermes(t, "profile", "create", name).OK()
		first.hermes(t, "-p", name, "gateway", "start").OK()
	}
	first.hermes(t, "-p", "idle", "gateway", "stop").OK()
	first.hermes(t, "-p", "coder", "config", "set", "terminal.docker_image", image).OK()
	// The sandbox's /tmp is lost if it restarts, so this file shows that it kept running.
	first.hermes(t, "-p", "coder", "sandbox", "exec", "--", "echo kept > f; echo alive > /tmp/f").OK()

	engine.Docker(t, "kill", first.id).OK()
	second := first.successor(t)
	harness.Eventually(t, "the gateway is back", func() bool { return second.hermes(t, "-p", "coder", "gateway", "status").Code == 0 })
	second.hermes(t, "-p", "idle", "gateway", "status").Exits(3).Says("stopped")
	second.hermes(t, "-p", "coder", "sandbox", "exec", "--", "cat f /tmp/f").Prints("kept\nalive")
}
