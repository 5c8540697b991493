package fast

import (
	"fmt"
	"strings"
	"testing"

	"hermes-supervisor/internal/config/verbs"
)

func TestParseExec(t *testing.T) {
	for line, want := range map[string]string{
		"sandbox exec true":                           `"" default "true" []`,
		"-p a sandbox exec --task t -- ls -p b":       `"a" t "" [ls -p b]`,
		"-p sandbox sandbox --profile=b exec ls -p c": `"b" default "" [ls -p c]`,
		"sandbox exec -pc exec":                       `"c" default "exec" []`,

		"sandbox exec": "", "sandbox exec --": "", "sandbox exec -p": "", "sandbox exec -h true": "", "sandbox exec --nope true": "",
		"-- sandbox exec true": "", "sandbox -- exec true": "", "--task t sandbox exec true": "", "sandbox shell true": "", "sandbox": "", "": "",
	} {
		args, got := strings.Fields(line), ""
		if exec, profile, ok := parseExec(args); ok {
			got = fmt.Sprintf("%q %s %q %v", profile, exec.Task, exec.Line, exec.Argv)
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", line, got, want)
		}
		if want != "" && !verbs.Fast(args) {
			t.Errorf("%q: the shim does not send it here", line)
		}
	}
}
