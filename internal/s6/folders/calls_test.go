package folders

import (
	"os"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

// findings returns the severities of what is said of a script. ETC in it stands for the folder that has the other files.
func findings(t *testing.T, text string) (severities []Severity) {
	t.Helper()
	r := newReader(t, tree{
		"cont-init.d/a": script, "job": "#!/bin/sh\nwith-retries x", "library": "retry() {\n with-retries \"$@\"\n}\nother() { :; }",
		"bin/with-retries": script,
	})
	check.Must(t, os.WriteFile(r.Etc+"/cont-init.d/a", []byte("#!/bin/sh\n"+strings.ReplaceAll(text, "ETC", r.Etc)), 0o755))
	for _, problem := range r.InitScripts().Problems {
		severities = append(severities, problem.Severity)
	}
	return severities
}

func TestAMentionIsNotACall(t *testing.T) {
	for _, text := range []string{
		`under() { [ "$(</proc/1/comm)" = with-retries ] && [ -d /run ]; }; under`,
		"pgrep with-retries", "exec s6-setuidgid app pgrep -x s6-svlink", "x=with-retries", "echo 'a; with-retries'", `log "a` + "\nwith-retries b\"",
		"cat <<-'END' >x\nwith-retries a\n\tEND\ntrue", "case $1 in\n a|with-retries) :;;\n with-retries) :;;\nesac", "list=(\nwith-retries\n)",
		"for x in with-retries; do :; done", "[[ a = b || with-retries = $c ]]", "true # ; with-retries", "true \\\n with-retries", "true >with-retries",
		"with-retries() { :; }; with-retries", "ETC/bin/with-retries x", "export PATH=ETC/bin:$PATH; with-retries x",
		"echo try s6-svc -x, or /run/s6/cmdpid", `if [ -p "$s/supervise/control" ]; then chmod 660 "$s/supervise/control"; fi`,
		strings.Repeat("$(", 30000), `"`, "case", "f(", "${", "\\",
	} {
		if got := findings(t, text); got != nil {
			t.Errorf("%.80q: %v", text, got)
		}
	}
}

func TestEachCallIsNamedOnceAndFailsOnlyIfUnguarded(t *testing.T) {
	for want, texts := range map[Severity][]string{
		Notice: {
			"with-retries x || true", "with-retries x | cat ||\n :", "{ with-retries x; } 2>/dev/null || exit 0", "x=$(with-retries y) || x=1",
			"if with-retries x; then :; fi", "if type with-retries >/dev/null; then with-retries x; fi", "[ -x /command/with-retries ] || exit 0\nwith-retries x",
			"if command -v s6-test; then with-retries x; fi", ". ETC/library; other", "chmod +x ETC/job", "ETC/job || true", "echo d >supervise/control",
			"/command/s6-svc -x .",
		},
		Broken: {
			"with-retries a\nwith-retries b", "with-retries a || true\nwith-retries b", "true || true; with-retries a; false || true", "A=1 exec /command/with-retries x 2>&1",
			"exec s6-setuidgid app \\\n with-retries x", `echo "$(with-retries x)"`, "echo `with-retries x`", "if [ -n \"$A\" ]; then :; else with-retries x; fi",
			"case $1 in a) :;; *) with-retries x;; esac", "case $1 in a) :;; esac; with-retries x", "cat <<E\nit's\nE\nwith-retries x", "true && with-retries x",
			"with-retries x || exit 1", "sh -ec 'with-retries x'", ". ETC/library; retry x", "function f { with-retries x; }\nf", "ETC/job", "bash ETC/job",
			"for a in b; do with-retries x; done", "echo ${#a} $((1<<2)); with-retries x",
		},
	} {
		for _, text := range texts {
			if got := findings(t, text); len(got) != 1 || got[0] != want {
				t.Errorf("%q: %v, want [%d]", text, got, want)
			}
		}
	}
}

func TestCallsInAnUpFile(t *testing.T) {
	for text, want := range map[string]int{"echo\nwith-retries": 0, "with-contenv\ns6-setuidgid app\nwith-retries x": 1} {
		set, _ := newReader(t, tree{rc + "a/type": "oneshot", rc + "a/up": text}).RC()
		same(t, len(set.Problems), want)
	}
}
