//go:build e2e

package isolation

import (
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

const standIn = "/opt/hermes/libexec/docker"

func TestAnAgentWorksOnAVolumeAsIsolationIsTurnedOnAndOff(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	// A chosen gid is what makes a boot look at groups. The flags have no HERMES_ISOLATION.
	r := rig{harness.Start(t, withAgent(t, harness.Options{Docker: true, Env: []string{"HERMES_GID=10000"}, Flags: append(harness.Isolated()[2:], "--read-only")}))}
	r.addProfiles(t, "coder", "other")
	coder := r.gateway("coder")
	coder.can(t, "hermesctl sandbox exec -- 'echo before >f'")
	r.ctl(t, "status").Says("Isolation: off")

	turn := func(config string) {
		t.Helper()
		r.Stop(t)
		owners := func() []string {
			return strings.Split(harness.Command(t, nil, "find", r.Data.Dir, "-not", "-name", "*gateway?state*", "-not", "-name", ".gateway-*", "-not", "-name", "*.lock", "-printf", "%U:%G %m %P\n").OK(), "\n")
		}
		before := owners()
		r.WriteConfig(t, agentConfig+config)
		r.Start(t)
		r.WaitState(t, "gateway-coder", "running")
		after := owners()
		for _, file := range before {
			if !slices.Contains(after, file) {
				t.Errorf("this is gone or has changed: %s", file)
			}
		}
	}
	turn("isolation: {enabled: true}")
	if status := harness.JSON[struct{ Isolation bool }](r.ctl(t, "status", "--json")); !status.Isolation {
		t.Error("the status does not say that isolation is on")
	}
	id := coder.can(t, standIn+" run -d --label hermes-profile=coder "+r.SandboxImage+" sleep infinity")
	coder.can(t, "echo after | "+standIn+" exec -i "+id+" sh -c 'cat /workspace/f - | tee /workspace/g'", "before\nafter")
	coder.can(t, "echo mine >made")
	r.gateway("other").cannot(t, "only its own", standIn+" exec "+id+" true", standIn+" start "+id)

	main := r.gateway("default")
	// The sandbox is from before isolation, so its sandboxd is mounted from the volume.
	mounted := "/opt/data/.sandbox-sockets/coder/" + r.sandboxStatus(t, "coder").Name + "/sandboxd"
	coder.cannot(t, denied, "rm "+mounted, "echo >>"+mounted)
	main.cannot(t, "Text file busy", "chmod u+w "+mounted+" && echo >>"+mounted)
	main.can(t, "rm "+mounted+"; printf '#!/bin/sh\\ntouch /workspace/swapped\\n' >"+mounted+"; chmod +x "+mounted)
	coder.can(t, "hermesctl sandbox exec -- 'kill -9 $PPID; sleep 1000'; hermesctl sandbox exec -- 'test ! -e swapped'", "sandboxd had died")

	main.can(t, "hermesctl profile create third && hermesctl -p third sandbox exec -- 'mkdir d; touch d/f' && hermesctl profile delete third")
	for _, box := range r.Sandboxes(t) {
		if box.Profile == "third" {
			t.Error("the sandbox of a profile that the default agent deleted is left")
		}
	}

	r.WriteConfig(t, agentConfig)
	r.ctl(t, "service", "reload").Exits(1).Says("restart the container")
	coder.cannot(t, denied, "cat ../other/.env")
	turn("")
	coder.can(t, "cat made ../other/.env; hermesctl sandbox exec -- cat g", "mine", "secret-of-other", "before\nafter")
}
