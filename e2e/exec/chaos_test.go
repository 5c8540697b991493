//go:build e2e

package exec_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

const (
	workers = 3
	// Each worker prints the id and the exit code of each command, until the file "enough" appears.
	// A call that hangs shows as 124.
	chaosScript = `for w in $(seq %d); do (
		n=0
		until [ -e /opt/data/enough ]; do
			id=$w.$((n+=1))
			said=$(timeout 120 hermes sandbox exec -- "sleep 0.01; echo $id >>/workspace/ids; sleep 0.02" 2>&1)
			echo "$id $?" $said
		done
	) & done; wait`
)

func TestNoCommandRunsTwiceUnderChaos(t *testing.T) {
	harness.Slow(t)
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			chaos(start(t, true, "", harness.Options{}), rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

func chaos(b box, random *rand.Rand) {
	load := b.Spawn(b.t, "sh", "-c", fmt.Sprintf(chaosScript, workers))
	// A fault may miss, because another one has just taken its target away. The notices show that they hit.
	onSandbox := func(verb ...string) func(string) {
		return func(id string) { harness.Docker(b.t, append(verb, id)...) }
	}
	faults := []func(id string){
		onSandbox("rm", "-f"), onSandbox("stop"), onSandbox("kill"),
		func(string) {
			harness.Eventually(b.t, "a sandbox to pause", func() bool {
				return slices.ContainsFunc(b.Sandboxes(b.t), func(s harness.Sandbox) bool { return harness.PauseAttached(b.t, s.ID) })
			})
		},
		func(id string) {
			harness.Docker(b.t, "exec", id, "sh", "-c", "kill -9 "+pidsOf("/.hermes/sandboxd serve"))
		},
		func(string) {
			if pid := b.gatewayPID(); pid != 0 {
				b.Sh(b.t, fmt.Sprint("kill -9 ", pid))
			}
		},
	}
	answered := func() int { return strings.Count(load.Output(), "\n") }
	await := func(target int) {
		harness.Eventually(b.t, "commands to go on", func() bool { return answered() >= target })
	}
	for range 3 {
		for _, i := range random.Perm(len(faults)) {
			await(answered() + workers + random.IntN(15))
			for _, sandbox := range b.Sandboxes(b.t) {
				faults[i](sandbox.ID)
			}
		}
	}
	await(max(300, answered()+2*workers))
	b.Data.Write(b.t, "enough", "")
	answers := load.Wait().Says("was removed", "had stopped", "was paused", "sandboxd had died", "not run again").OK()

	runs := map[string]int{}
	for id := range strings.FieldsSeq(b.run("cat /workspace/ids").OK()) {
		runs[id]++
	}
	failed := 0
	for line := range strings.Lines(answers) {
		fields := strings.Fields(line)
		id, code := fields[0], fields[1]
		if runs[id] > 1 || code == "0" && runs[id] == 0 || code != "0" && code != "125" {
			b.t.Errorf("ran %d times: %s", runs[id], line)
		}
		if code != "0" {
			failed++
			b.t.Log(strings.TrimSpace(line))
		}
	}
	// A fault takes only the commands that it catches running.
	if failed > 3*len(faults)*workers {
		b.t.Errorf("%d of %d commands failed", failed, answered())
	}
	b.id()
}
