//go:build e2e

package exec_test

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

const libexec = "/opt/hermes/libexec/"

func TestFastctlDoesWhatHermesctlDoes(t *testing.T) {
	b := start(t, true, "", harness.Options{})
	b.run("true").OK()
	harness.Eventually(t, "it is healthy", func() bool { return b.Hermes(t, "health").Code == 0 })
	// One script runs them all, since each docker exec is slow.
	transcript := func(lines ...string) string {
		var script strings.Builder
		for _, line := range lines {
			script.WriteString("echo input | { " + line + "; echo \"exit $?\"; } 2>/tmp/err; sed 's/^/stderr: /' /tmp/err\n")
		}
		return b.Sh(t, script.String()).OK()
	}
	served := []string{
		`hermes health`,
		`hermes sandbox exec -- 'echo out; echo err >&2; cat; exit 3'`,
		`hermes -p default sandbox exec -i cat`,
		`test "$(seq 2000000 | hermes sandbox exec -i cksum)" = "$(seq 2000000 | cksum)" && echo arrived whole`,
		`V=passed hermesctl sandbox -pDEFAULT exec --profile=default -w /tmp -e V --env W=1=2 --task default 'echo $PWD $V $W'`,
		`hermes sandbox exec printf '[%s]' -p --help '' "$(printf '\377')" | od -c`,
		`hermes sandbox exec --timeout 0.2 -- sleep 100`,
		`hermes sandbox exec -w /missing -- true`,
		`hermes sandbox exec -- 'echo not a tty >&2; false'`,
		`hermes sandbox exec --task '' -- echo no task`,
		`{ hermes sandbox exec -- yes; echo "writer $?" >&2; } | head -1`,
		`hermes sandbox exec -i -- cat </tmp`,
		`hermes sandbox exec -- echo lost >/dev/full`,
	}
	passedOn := []string{
		`hermes sandbox exec --help`,
		`hermes sandbox exec --timeout soon -- true`,
		`hermes sandbox exec -e UNSET -- true`,
		`hermes sandbox exec -- ''`,
		`hermes -p nobody sandbox exec -- true`,
		`hermes sandbox exec -t -- tty | cut -c1-8`,
		`SUPERVISOR_RUN_DIR=/tmp hermes health`,
	}
	fast, all := transcript(served...), transcript(append(served, passedOn...)...)
	for _, want := range []string{"healthy\n", "exit 3", "arrived whole", "/tmp passed 1=2", "exit 124", "exit 126", "seems to need a terminal", "writer 141", "no space left"} {
		if !strings.Contains(fast, want) {
			t.Errorf("no %q in:\n%s", want, fast)
		}
	}
	without := func(program string, lines ...string) string {
		b.Exec(t, "mv", libexec+program, libexec+"away").OK()
		defer b.Exec(t, "mv", libexec+"away", libexec+program)
		return transcript(lines...)
	}
	if slow := without("fastctl", append(served, passedOn...)...); slow != all {
		t.Errorf("with fastctl:\n%s\nwithout:\n%s", all, slow)
	}
	if alone := without("hermesctl", served...); alone != fast {
		t.Errorf("with hermesctl:\n%s\nwithout:\n%s", fast, alone)
	}
}
