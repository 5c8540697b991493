package shell

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"testing"
)

// run runs a line as sandboxd does, and returns the report.
func run(t *testing.T, shell []string, env Env, line string) Report {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/script", []byte(Run{Line: line, Bash: shell[0] == "bash"}.Script(dir+"/report")), 0o600); err != nil {
		t.Fatal(err)
	}
	script, err := os.Open(dir + "/script")
	if err != nil {
		t.Fatal(err)
	}
	defer script.Close()
	cmd := exec.CommandContext(t.Context(), shell[0], append(shell[1:], "-c", Boot)...)
	cmd.Env, cmd.ExtraFiles = env.Pairs(), []*os.File{script}
	if said, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 7 || len(said) > 0 {
		t.Fatalf("%v ended with %v and said %q", shell, cmd.ProcessState, said)
	}
	data, _ := os.ReadFile(dir + "/report")
	report, ok := ParseReport(data)
	if !ok {
		t.Fatalf("%v wrote %q", shell, data)
	}
	return report
}

func TestEveryShellReportsEveryValueExactly(t *testing.T) {
	pieces := []string{"'", `"`, `\`, "$", "`", "\n", " ", "\t", "\x1b", "\x01", "\x7f", "\xff", "é", "=", "!", "$'", "7", "n", "\nexport X=1"}
	random := rand.New(rand.NewPCG(1, 2))
	values := Env{"EMPTY": ""}
	for i := range 300 {
		for range 1 + random.IntN(6) {
			values["V"+strconv.Itoa(i)] += pieces[random.IntN(len(pieces))]
		}
	}
	for _, shell := range [][]string{{"bash"}, {"bash", "--posix"}, {"dash"}, {"busybox", "sh"}} {
		for _, values["LC_ALL"] = range []string{"C", "C.UTF-8"} {
			for _, ending := range []string{
				"exit 7", "(exit 7)", "set -e; (exit 7); echo more", "trap : EXIT; (exit 7)",
				"trap : EXIT; exit 7", "set -e; trap : INT 0; (exit 7); echo more", "trap - EXIT; exit 7", "(cd /; exec true); exec sh -c 'exit 7'",
			} {
				report := run(t, shell, values, "cd /tmp; export NO_VALUE; "+ending)
				for name, want := range values {
					if got, ok := report.Env[name]; !ok || got != want {
						t.Fatalf("%v: %s is %q, want %q", shell, name, got, want)
					}
				}
				if _, ok := report.Env["NO_VALUE"]; ok || report.Env["X"] != "" || report.Cwd != "/tmp" {
					t.Fatalf("%v: %+v", shell, report)
				}
			}
		}
	}
}

func TestAnExportedArrayIsLeftOut(t *testing.T) {
	report := run(t, []string{"bash"}, Env{}, `declare -ax A=("x y" "B=1") ONE=(1); declare -rx C=3; exit 7`)
	if report.Env["A"]+report.Env["B"]+report.Env["ONE"] != "" || report.Env["C"] != "3" {
		t.Fatal(report.Env)
	}
}

func TestALoginShellDoesNotHideTheImagesTools(t *testing.T) {
	env := AfterLogin(Env{"PATH": "/opt/venv/bin:/bin", "a.b": "1"}, Env{"PATH": "/usr/bin:/bin", "SHLVL": "1"})
	if env["PATH"] != "/opt/venv/bin:/usr/bin:/bin" || len(env) != 2 {
		t.Fatal(env)
	}
}

func FuzzParseReport(f *testing.F) {
	f.Add([]byte("/tmp\n\x00declare -x A=$'\\303\\n'\nexport B='x'\"'\"\n\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		report, _ := ParseReport(data)
		for name := range report.Env {
			if !isName(name) {
				t.Fatalf("%q is not a name", name)
			}
		}
	})
}

func TestUnsetAllButWorksInEveryShell(t *testing.T) {
	for _, program := range []string{"sh", "bash"} {
		cmd := exec.CommandContext(t.Context(), program, "-c", UnsetAllBut(Env{"KEPT": "", "a.b": ""})+`echo "$KEPT ${GONE-unset}"`)
		cmd.Env = []string{"KEPT=a b", "GONE=it's\nexport KEPT=$(echo no)"}
		if said, err := cmd.CombinedOutput(); string(said) != "a b unset\n" {
			t.Errorf("%s: %q, %v", program, said, err)
		}
	}
}
