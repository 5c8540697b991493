package sandbox_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestTheShellsStateCarriesOverEvenPastSandboxd(t *testing.T) {
	b := newBox(t)
	got := b.run(sandbox.Command{Line: `mkdir 'a b' && cd 'a b' && export A="it's $(printf '1\n\377"$')" && unset HOME; B=2; exit 9`})
	equal(t, got.Cwd, b.Workspace()+"/a b")
	want := b.Workspace() + "/a b|it's 1\n\xff\"$|unset|"
	const show = `echo "$PWD|$A|${HOME-unset}|$B"`
	equal(t, b.sh(show), want)
	b.reopen(b.Backend(), sandbox.Hooks{})
	equal(t, b.sh(show), want)
	b.run(sandbox.Command{Line: "kill -9 $PPID; sleep 1000"})
	equal(t, b.sh(show), want)
	equal(t, b.run(sandbox.Command{Task: "other", Line: `echo "$A"`}).stdout, "\n")
}

func TestStateSurvivesWhatALineDoesToItsShell(t *testing.T) {
	b := newBox(t)
	for i, rest := range []string{
		"trap 'echo mine' EXIT", "set -euC; false", "exec 3>&- 4>&- 9>&- >/dev/null", "pwd() { echo /; }; printf() { :; }",
		"PATH=/nowhere; IFS=x; exit 0", "echo 'export A=marker'",
	} {
		b.run(sandbox.Command{Line: fmt.Sprintf("export A=%d; %s", i, rest)})
		equal(t, b.sh(`echo "$A $PWD"`), fmt.Sprint(i, " ", b.Workspace()))
	}
}

func TestWhatHoldsForOneCommandIsNotKept(t *testing.T) {
	b := newBox(t)
	b.sh("mkdir sub; export A=kept")
	got := b.run(sandbox.Command{Line: `echo "$A $B $PWD"; export C=3`, Workdir: "sub", Env: map[string]string{"A": "once", "B": "once"}})
	equal(t, got.stdout, "once once "+b.Workspace()+"/sub\n")
	b.run(sandbox.Command{Line: "cd /; export C=stateless", Stateless: true})
	_, err := b.WaitJob(t.Context(), b.start("cd /; export C=job"))
	check.Must(t, err)
	equal(t, b.sh(`echo "$A|$B|$C|$PWD"`), "kept||3|"+b.Workspace())
}

func TestTheLastCommandToFinishSetsTheState(t *testing.T) {
	b := newBox(t)
	slow := make(chan outcome)
	go func() {
		slow <- b.run(sandbox.Command{Line: "export A=slow; echo $$ >pids; until [ -e go ]; do sleep 0.02; done"})
	}()
	b.pids("pids", 1)
	b.sh("export A=quick")
	check.Must(t, os.WriteFile(b.Workspace()+"/go", nil, 0o600))
	check.Must(t, (<-slow).err)
	equal(t, b.sh("echo $A"), "slow")
}

func TestTheFirstCommandSeesALoginShellsVariables(t *testing.T) {
	b := newBox(t)
	check.Must(t, os.MkdirAll(b.Home+"/sandboxes/local/default/home", 0o700))
	b.Write(t, "sandboxes/local/default/home/.profile", "echo noise; export FROM_PROFILE=yes PATH=/from/profile:$PATH")
	equal(t, b.sh("echo $FROM_PROFILE"), "yes")
	contains(t, b.sh("echo $PATH"), "/from/profile")
}

func TestConfiguredVariablesFollowTheSettings(t *testing.T) {
	b := newBox(t)
	b.Configure(t, "docker_env: {A: 1, B: 1}")
	b.sh("export A=mine")
	equal(t, b.sh("echo $A $B"), "mine 1")
	b.Configure(t, "docker_env: {A: 2}, cwd: sub")
	equal(t, b.sh("echo $A $B $PWD"), "2 "+b.Workspace()+"/sub")
}

func TestForwardedSecretsAreNeverKeptOrLogged(t *testing.T) {
	b := newBox(t)
	var log shared
	b.reopen(b.Backend(), sandbox.Hooks{Command: func(r sandbox.CommandRecord) { fmt.Fprintf(&log, "%s=%d\n", r.Command, r.ExitCode) }})
	b.Configure(t, "docker_forward_env: [TOKEN, PIN]")
	b.Write(t, ".env", "TOKEN=s3cret-one\nPIN=zq7\nOTHER=private\n")
	equal(t, b.sh(`export URL=https://$TOKEN@host SHORT=zq7 KEPT=1; echo $TOKEN $OTHER`), "s3cret-one")
	b.sh(": " + strings.Repeat("x", 192) + " s3cret-one")
	_, err := b.WaitJob(t.Context(), b.start(": s3cret-one"))
	check.Must(t, err)
	equal(t, b.sh(`grep -rlE 's3cr|zq7|enE3|czNjcmV0' `+b.RunDir+` | wc -l; grep -c KEPT `+b.RunDir+"/default/state/shell.json"), "0\n1")
	lines := strings.Split(log.String(), "\n")
	equal(t, lines[1], ": "+strings.Repeat("x", 192)+" ***=0")
	equal(t, lines[2], ": ***=0")

	b.Write(t, ".env", "TOKEN=s3cret-two\n")
	equal(t, b.sh(`echo "$TOKEN|$URL|$SHORT|$KEPT"`), "s3cret-two||zq7|1")
	b.Configure(t, "")
	equal(t, b.sh(`echo "$TOKEN"`), "")
}

func TestStateThatWouldBreakLaterCommandsIsDropped(t *testing.T) {
	b := newBox(t)
	got := b.run(sandbox.Command{Line: `mkdir gone; cd gone; rmdir ../gone; export SMALL=1 HUGE=$(head -c 200000 /dev/zero | tr '\0' x)`})
	contains(t, got.Notices, "too large to keep for the next command: HUGE")
	got = b.run(sandbox.Command{Line: `echo "$SMALL|$HUGE|$PWD"`})
	equal(t, got.stdout, "1||"+b.Workspace()+"\n")
	contains(t, got.Notices, "/gone is gone")
	equal(t, len(b.run(sandbox.Command{Line: ":"}).Notices), 0)
}
