package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/sys/exitcode"
)

// logVolume makes a volume with logs and no supervisor.
func logVolume(t *testing.T) {
	data := t.TempDir()
	t.Setenv("SUPERVISOR_DATA_DIR", data)
	t.Setenv("HERMES_HOME", data)
	t.Setenv("HERMES_PROFILE", "")
	t.Setenv("SUPERVISOR_RUN_DIR", t.TempDir())
	var many strings.Builder
	for i := range 60 {
		fmt.Fprintf(&many, "2020-01-01T00:00:00.000000Z n%d\n", i)
	}
	for path, text := range map[string]string{
		"logs/gateways/default/current": many.String(),
		"logs/gateways/coder/current": "2020-01-02T00:00:00.000000Z INFO up\n2020-01-04T00:00:00.000000Z ERROR <b>\xff\n" +
			time.Now().UTC().Format(time.RFC3339) + " just now\n",
		"logs/services/web/current":      "2020-01-03T00:00:00.000000Z WARN slow\n",
		"logs/supervisor/current":        "2020-01-01T12:00:00.000000Z booted\n",
		"profiles/coder/SOUL.md":         "",
		"profiles/coder/config.yaml":     "",
		"profiles/coder/logs/agent.log":  "2020-01-01 00:00:00,000 INFO [s1] one\n2020-01-01 00:00:01,000 INFO [s2] two\n",
		"profiles/coder/logs/errors.log": "2020-01-01 00:00:00,000 ERROR bad\n",
	} {
		path = filepath.Join(data, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// runLogs returns stdout and stderr together.
func runLogs(t *testing.T, args string) (string, error) {
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	root := newRoot(&session{out: out, errOut: out}, "")
	root.SetArgs(append([]string{"logs"}, strings.Fields(args)...))
	err = root.ExecuteContext(t.Context())
	text, _ := os.ReadFile(out.Name())
	return string(text), err
}

func TestLogsChoosesAndFilters(t *testing.T) {
	logVolume(t)
	for args, want := range map[string]string{
		"-n 1":                                   "2020-01-01T00:00:00.000000Z n59\n",
		"-n 0":                                   "",
		"--grep ^n3$":                            "2020-01-01T00:00:00.000000Z n3\n",
		"-p coder --level warn":                  "2020-01-04T00:00:00.000000Z ERROR <b>\xff\n",
		"--service gateway-coder --grep up":      "2020-01-02T00:00:00.000000Z INFO up\n",
		"--service web":                          "2020-01-03T00:00:00.000000Z WARN slow\n",
		"--service supervisor":                   "2020-01-01T12:00:00.000000Z booted\n",
		"-p coder --file agent --session s2":     "2020-01-01 00:00:01,000 INFO [s2] two\n",
		"-p coder --file Errors.log":             "2020-01-01 00:00:00,000 ERROR bad\n",
		"--all --file errors":                    "coder   | 2020-01-01 00:00:00,000 ERROR bad\n",
		"--service web --json":                   `{"source":"web","time":"2020-01-03T00:00:00Z","level":"warning","text":"WARN slow"}` + "\n",
		"--all --level INFO --grep slow|up":      "gateway-coder   | 2020-01-02T00:00:00.000000Z INFO up\nweb             | 2020-01-03T00:00:00.000000Z WARN slow\n",
		"--service web --since 2020-01-05":       "",
		"--service web --since 2020-01-01T10:00": "2020-01-03T00:00:00.000000Z WARN slow\n",
	} {
		if got, err := runLogs(t, args); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", args, got, err, want)
		}
	}
	for args, want := range map[string]int{"": 50, "-n all": 60, "--since 2019-01-01": 60, "-p coder --since 10m": 1, "--all -n 100": 65} {
		if got, err := runLogs(t, args); strings.Count(got, "\n") != want || err != nil {
			t.Errorf("%s: got %d lines and %v, want %d", args, strings.Count(got, "\n"), err, want)
		}
	}
	if got, err := runLogs(t, "--file agent"); !strings.Contains(got, "nothing has been logged yet") || err != nil {
		t.Errorf("a log that does not exist: %q and %v", got, err)
	}
}

func TestLogsExplainsBadInput(t *testing.T) {
	logVolume(t)
	for args, want := range map[string]struct {
		code int
		says string
	}{
		"-n -3":               {exitcode.Usage, "0 or more"},
		"--since soon":        {exitcode.Usage, "10m"},
		"--level warnig":      {exitcode.Usage, `did you mean "warning"`},
		"--grep (":            {exitcode.Usage, "backslash"},
		"--file error":        {exitcode.Usage, `did you mean "errors"`},
		"--service web --all": {exitcode.Usage, "cannot go with"},
		"-p coder --all":      {exitcode.Usage, "cannot go with"},
		"--service ../../etc": {exitcode.Usage, "not the name of a service"},
		"--service wbe":       {exitcode.Failed, `did you mean "web"`},
		"-p codr":             {exitcode.Failed, "coder"},
	} {
		if _, err := runLogs(t, args); exitcode.Code(err) != want.code || !strings.Contains(fmt.Sprint(err), want.says) {
			t.Errorf("%s: exit %d, %v; want %+v", args, exitcode.Code(err), err, want)
		}
	}
}

func TestLogTextCannotDriveATerminal(t *testing.T) {
	got := forTerminal("\x1b[31mred\ttab\x1b]0;title\a\x1b[2J\rover\r")
	if want := "\x1b[31mred\ttab ]0;title  [2J over\x1b[0m"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
