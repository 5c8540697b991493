package standin

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/testutil/check"
)

func lookup(name string) (string, bool) { return "from the client", name == "SET" }

func TestParseExec(t *testing.T) {
	target := Target{Profile: "coder", Task: "a/b c"}
	got, err := ParseExec([]string{"-i", "-e", "A=1=2", "--env=EMPTY=", "-e", "SET", "-e", "UNSET", target.ID(), "bash", "-l", "-c", "-e"}, lookup)
	check.Must(t, err)
	want := Exec{Target: target, Stdin: true, Argv: []string{"bash", "-l", "-c", "-e"}, Env: map[string]string{"A": "1=2", "EMPTY": "", "SET": "from the client"}}
	check.Equal(t, cmp.Diff(want, got), "")
}

func TestAnExecThatIsNotUnderstoodNamesTheCause(t *testing.T) {
	id := Target{Profile: "coder", Task: "default"}.ID()
	for line, cause := range map[string]string{
		"-t " + id + " bash":          `"-t"`,
		"--user=root " + id + " bash": `"--user"`,
		"-e":                          "needs a value",
		id:                            "an id and a command",
		"0123456789ab bash":           "not an id",
		"web bash":                    "not an id",
	} {
		if _, err := ParseExec(strings.Fields(line), lookup); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %s", line, err, cause)
		}
	}
}

func TestAFailureIsOneLineThatDoesNotMakeTheAgentRetry(t *testing.T) {
	line := Explain(errors.New("No such container: x\ncontainer y is not\n running; no such container"))
	for _, phrase := range []string{"\n", "No such container", "no such container", "is not running"} {
		if strings.Contains(line, phrase) {
			t.Errorf("%q has %q", line, phrase)
		}
	}
}
