package sandbox_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

// spare runs a line, and returns the pid of the shell that then waits for the next command.
func (b *box) spare(t *testing.T, line string) (pid int) {
	t.Helper()
	server := strings.TrimSpace(b.sh(line + "; echo $PPID"))
	eventually(t, "a spare shell", func() bool {
		stats, _ := filepath.Glob("/proc/[0-9]*/stat")
		for _, path := range stats {
			stat, _ := os.ReadFile(path)
			if strings.Contains(string(stat), "sh) S "+server+" ") {
				pid, _ = strconv.Atoi(filepath.Base(filepath.Dir(path)))
			}
		}
		return pid != 0
	})
	return pid
}

func TestTheNextCommandRunsInAShellThatWasStartedAhead(t *testing.T) {
	b := newBox(t)
	pid := b.spare(t, "mkdir app && cd app && export A=1")
	check.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	equal(t, strings.TrimSpace(b.sh(`echo $$ $A ${PWD##*/}`)), fmt.Sprint(pid, " 1 app"))
}

func TestASpareShellThatNoLongerFitsIsEndedAndNotUsed(t *testing.T) {
	for name, c := range map[string]struct {
		change func(t *testing.T, b *box, spare int)
		cmd    sandbox.Command
		want   string
	}{
		"another variable": {cmd: sandbox.Command{Line: "echo $A", Env: map[string]string{"A": "2"}}, want: "2\n"},
		"another folder":   {cmd: sandbox.Command{Line: "pwd", Workdir: "/"}, want: "/\n"},
		"it was killed": {
			change: func(t *testing.T, _ *box, spare int) {
				check.Must(t, syscall.Kill(spare, syscall.SIGKILL))
				awaitGone(t, []int{spare})
			},
			cmd: sandbox.Command{Line: "echo $A"}, want: "1\n",
		},
		"its folder was replaced": {
			change: func(t *testing.T, b *box, _ int) {
				dir := filepath.Join(b.Workspace(), "app")
				check.Must(t, os.Rename(dir, dir+".old"))
				check.Must(t, os.MkdirAll(filepath.Join(dir, "new"), 0o755))
			},
			cmd: sandbox.Command{Line: "ls"}, want: "new\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t)
			pid := b.spare(t, "mkdir app && cd app && export A=1")
			if c.change != nil {
				c.change(t, b, pid)
			}
			got := b.run(c.cmd)
			check.Must(t, got.err)
			equal(t, got.stdout, c.want)
			awaitGone(t, []int{pid})
		})
	}
}

// The shell of a command that comes back to back may have been started before the last one ran.
func TestCommandsThatComeBackToBackSeeEveryChange(t *testing.T) {
	b := newBox(t)
	for round := range 10 {
		for range 3 {
			b.sh("true")
		}
		change := []string{"export A=%d", "mkdir %[1]d && cd %[1]d", "rm -rf $PWD && mkdir $PWD && touch $PWD/%d"}[round%3]
		b.sh(fmt.Sprintf(change, round))
		equal(t, strings.TrimSpace(b.sh([]string{"echo $A", "echo ${PWD##*/}", "ls"}[round%3])), strconv.Itoa(round))
	}
}

func TestSHELLIsAsBashWouldHaveIt(t *testing.T) {
	b := newBox(t)
	const show = `echo "$SHELL,$(printenv SHELL)"`
	b.sh("unset SHELL")
	bare := exec.CommandContext(t.Context(), "bash", "-c", show)
	bare.Env = []string{"PATH=" + os.Getenv("PATH")}
	want, err := bare.Output()
	check.Must(t, err)
	equal(t, b.sh(show), strings.TrimSpace(string(want)))
	b.sh("export SHELL=/my/shell")
	equal(t, b.sh(show), "/my/shell,/my/shell")
}
