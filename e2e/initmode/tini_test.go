//go:build e2e

// Package initmode tests /init as a container's init: its command, exit codes, signals, the
// terminal and restricted runtimes.
package initmode

import (
	"slices"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// besideTini holds /init, with an empty configuration, and Debian's tini to the same test.
// with returns the options that run a command under the init in question.
func besideTini(t *testing.T, test func(t *testing.T, with func(command ...string) harness.Options)) {
	t.Parallel()
	for name, o := range map[string]harness.Options{
		"init": {Files: map[string]string{"/etc/hermes/supervisor.yaml": ""}},
		"tini": {Flags: []string{"-v", "/usr/bin/tini-static:/tini:ro", "--entrypoint", "/tini"}, Command: []string{"--"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(command ...string) harness.Options {
				with := o
				with.Command, with.Flags = slices.Concat(o.Command, command), slices.Clone(o.Flags)
				return with
			})
		})
	}
}

// attach starts a container with its stdin open.
func attach(t *testing.T, o harness.Options) (*harness.Container, *harness.Process) {
	t.Helper()
	o.Flags = append(o.Flags, "--interactive")
	c := harness.Create(t, o)
	return c, harness.Spawn(t, "docker", "start", "--attach", "--interactive", c.Name)
}

// onTerminal starts a container as docker run -it does.
func onTerminal(t *testing.T, o harness.Options) *harness.Process {
	t.Helper()
	o.Flags = append(o.Flags, "--interactive", "--tty")
	return harness.Terminal(t, "docker", "start", "--attach", "--interactive", harness.Create(t, o).Name)
}

func TestTheExitCodeIsKept(t *testing.T) {
	besideTini(t, func(t *testing.T, with func(...string) harness.Options) {
		for code, command := range map[int][]string{
			0:   {"true"},
			75:  {"sh", "-c", "exit 75"},
			255: {"sh", "-c", "exit 255"},
			139: {"sh", "-c", "kill -SEGV $$"},
			127: {"no-such-program"},
			126: {"/etc/passwd"},
		} {
			harness.Run(t, with(command...)).Exits(code)
		}
	})
}

func TestTheCommandStartsAsIfThereWereNoInit(t *testing.T) {
	besideTini(t, func(t *testing.T, with func(...string) harness.Options) {
		const show = `echo "$PWD|$A|$1|$2|$(id -u)"; grep -E '^Sig(Ign|Blk)' /proc/self/status | xargs; ls /proc/self/fd | xargs; cat; echo aside >&2`
		o := with("sh", "-c", show, "-", "", "--two $words")
		o.Flags, o.Env = append(o.Flags, "-w", "/usr/lib"), []string{"A=b"}
		_, p := attach(t, o)
		p.Send("from stdin\n")
		p.CloseInput()
		p.Wait().Says("aside\n").Prints("/usr/lib|b||--two $words|0\nSigBlk: 0000000000000000 SigIgn: 0000000000000000\n0 1 2 3\nfrom stdin")
	})
}

func TestSignalsReachTheCommand(t *testing.T) {
	besideTini(t, func(t *testing.T, with func(...string) harness.Options) {
		c, p := attach(t, with("sh", "-c", `for s in HUP USR1 USR2 WINCH INT QUIT; do trap "echo got $s" $s; done
			trap 'exit 42' TERM; echo ready; while :; do sleep 0.1; done`))
		p.Expect("ready")
		for _, signal := range []string{"HUP", "USR1", "USR2", "WINCH", "INT", "QUIT"} {
			c.Sh(t, "kill -"+signal+" 1").OK()
			p.Expect("got " + signal)
		}
		if code := c.Stop(t); code != 42 {
			t.Errorf("exit code %d", code)
		}
	})
}

func TestOrphansAreReaped(t *testing.T) {
	besideTini(t, func(t *testing.T, with func(...string) harness.Options) {
		// A zombie keeps its folder in /proc.
		harness.Run(t, with("sh", "-c", `for pid in $(for i in $(seq 200); do sleep 0.2 & echo $!; done); do
			while [ -e /proc/$pid ]; do sleep 0.1; done; done; echo reaped`)).Prints("reaped")
	})
}

func TestCtrlCReachesTheCommandOnce(t *testing.T) {
	besideTini(t, func(t *testing.T, with func(...string) harness.Options) {
		p := onTerminal(t, with("sh", "-c", `n=0; trap 'n=$((n+1)); echo caught' INT; echo ready; until read -r line; do :; done
			trap - INT; echo "count=$n"; exec sleep 1000`))
		p.Expect("ready")
		p.Send("\x03")
		p.Expect("caught")
		p.Send("\n")
		p.Expect("count=1")
		p.Send("\x03")
		p.Wait().Exits(130)
	})
}

func TestJobControl(t *testing.T) {
	besideTini(t, func(t *testing.T, with func(...string) harness.Options) {
		o := with("bash", "--norc")
		o.Env = []string{"PS1=prompt> "}
		p := onTerminal(t, o)
		p.Expect("prompt> ")
		p.Send(`sh -c 'echo job$((1+1)); read -r word; echo "$word$word"; exec sleep 1000'` + "\n")
		p.Expect("job2")
		p.Send("\x1a")
		p.Expect("Stopped")
		p.Expect("prompt> ")
		p.Send("fg\n")
		p.Expect("exec sleep 1000")
		p.Send("ab\n")
		p.Expect("abab")
		p.Send("\x03")
		p.Expect("prompt> ")
		p.Resize(31, 101)
		p.Send(`last=$?; until [ "$(stty size)" = "31 101" ]; do sleep 0.1; done; exit $last` + "\n")
		p.Wait().Exits(130)
	})
}
