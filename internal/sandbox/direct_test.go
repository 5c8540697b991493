package sandbox_test

import (
	"context"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

// onBothVersions runs a test against today's sandboxd and the released one.
func onBothVersions(t *testing.T, test func(*testing.T, *box)) {
	t.Parallel()
	t.Run("current", func(t *testing.T) { test(t, newBox(t)) })
	t.Run("released", func(t *testing.T) { test(t, newReleasedBox(t)) })
}

func direct(script string) sandbox.Command {
	return sandbox.Command{Direct: true, MergeOutput: true, Argv: []string{"bash", "-c", script}}
}

func TestADirectCommandNeitherReadsNorSavesTheShellsState(t *testing.T) {
	onBothVersions(t, func(t *testing.T, b *box) {
		b.Configure(t, "docker_env: {SET: configured}, docker_forward_env: [TOKEN]")
		b.Write(t, ".env", "TOKEN=forwarded-value\n")
		b.sh("mkdir sub other; cd other; echo 'echo sourced' >rc; export STATE=1 SET=changed BASH_ENV=$PWD/rc PATH=/nowhere")
		cmd := direct(`echo "$PWD [${STATE-unset}] $SET $TOKEN $ONCE"; export LEAK=1; cd /`)
		cmd.Env = map[string]string{"ONCE": "it's"}
		equal(t, b.run(cmd).stdout, b.Workspace()+" [unset] configured forwarded-value it's\n")
		cmd.Workdir = "sub"
		contains(t, b.run(cmd).stdout, b.Workspace()+"/sub [")
		cmd.Workdir = "absent"
		hasCode(t, b.run(cmd).err, sandbox.CodeBadWorkdir)
		equal(t, b.sh("echo $PWD $STATE $LEAK"), "sourced\n"+b.Workspace()+"/other 1")
	})
}

func TestADirectCommandEndsAsUnderDockerExec(t *testing.T) {
	onBothVersions(t, func(t *testing.T, b *box) {
		b.sh("touch plain")
		for program, code := range map[string]int{"true": 0, "false": 1, "no-such-program": 127, "./absent": 127, "cd": 127, "./plain": 126} {
			got := b.run(sandbox.Command{Direct: true, Argv: []string{program}})
			if got.err != nil || got.ExitCode != code || got.stdout != "" || strings.Contains(got.stderr, program[2:]) != (code > 1) {
				t.Errorf("%s: %+v", program, got)
			}
		}
		var stdout strings.Builder
		large := direct("cat #" + strings.Repeat("'", 120<<10))
		_, err := b.Exec(t.Context(), large, sandbox.Streams{Stdin: strings.NewReader("\xff input"), Stdout: &stdout})
		check.Must(t, err)
		equal(t, stdout.String(), "\xff input")
		hasCode(t, b.run(direct(strings.Repeat("#", 128<<10))).err, sandbox.CodeTooLarge)
		hasCode(t, b.run(sandbox.Command{Direct: true, Line: "true"}).err, sandbox.CodeInvalid)
	})
}

func TestMergedOutputIsOnePipe(t *testing.T) {
	onBothVersions(t, func(t *testing.T, b *box) {
		const script = `[ /dev/stdout -ef /dev/stderr ] && for i in $(seq 200); do echo out; echo err >&2; done`
		for _, cmd := range []sandbox.Command{direct(script), {Line: script, MergeOutput: true}} {
			got := b.run(cmd)
			equal(t, got.stdout, strings.Repeat("out\nerr\n", 200))
			equal(t, got.stderr, "")
		}
		contains(t, b.run(sandbox.Command{Line: "echo 'open", MergeOutput: true}).stdout, "unexpected")
	})
}

func TestADirectCommandsTreeEndsOnlyWhenItsCallerLeaves(t *testing.T) {
	onBothVersions(t, func(t *testing.T, b *box) {
		got := b.run(direct(`(until [ -e go ]; do sleep 0.05; done; echo late; echo $$ >survived) & echo started`))
		equal(t, got.stdout, "started\n")
		b.sh("touch go")
		b.pids("survived", 1)

		ctx, leave := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() {
			_, err := b.Exec(ctx, direct("sleep 1000 & echo $$ $! >pids; wait"), sandbox.Streams{})
			ended <- err
		}()
		pids := b.pids("pids", 2)
		leave()
		equal(t, <-ended, context.Canceled)
		awaitGone(t, pids)
	})
}
