package profiles

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func newProfile(t testing.TB) Profile { return Profile{Name: "coder", Home: t.TempDir()} }

func write(t testing.TB, p Profile, name, text string) {
	t.Helper()
	check.Must(t, os.WriteFile(filepath.Join(p.Home, name), []byte(text), 0o644))
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check.Must(t, err)
	return string(data)
}

func TestTheFirstMatchingRowDecides(t *testing.T) {
	for _, c := range []struct {
		intent, state    string
		named, bootstrap bool
		prior            string
		warns            bool
	}{
		{"running\n", `{"desired_state":"stopped"}`, true, true, Running, false},
		{"\uFEFFStopped\r\n", `{"desired_state":"running"}`, false, false, Stopped, false},
		{"running", `{`, true, true, Running, true},
		{"maybe", `{"desired_state":"running"}`, true, true, Running, true},
		{"", `{"desired_state":"running","gateway_state":"stopped"}`, true, true, Running, false},
		{"", `{"desired_state":"stopped","gateway_state":"running"}`, false, false, Stopped, false},
		{"", `{"desired_state":null,"gateway_state":"running"}`, true, true, Running, false},
		{"", `{"desired_state":7,"gateway_state":"running"}`, true, true, Running, true},
		{"", `{"gateway_state":"degraded"}`, true, true, Degraded, false},
		{"", `{"gateway_state":"draining"}`, true, true, Draining, false},
		{"", `{"gateway_state":"stopped"}`, false, false, Stopped, false},
		{"", `{"gateway_state":"starting"}`, false, true, Starting, false},
		{"", `{"gateway_state":"startup_failed"}`, false, true, StartupFailed, false},
		{"", `{"gateway_state":"x\naction=started"}`, false, true, PriorNone, false},
		{"", "\uFEFF{\r\n\"Gateway_State\": \" Running \",\r\n\"pid\": \"x\"}\r\n", true, true, Running, false},
		{"", `{}`, false, true, PriorNone, false},
		{"", "", false, true, PriorNone, false},
		{"", `[]`, false, true, PriorCorrupt, true},
	} {
		p := newProfile(t)
		for name, text := range map[string]string{intentFile: c.intent, stateFile: c.state} {
			if text != "" {
				write(t, p, name, text)
			}
		}
		for bootstrap, start := range map[bool]bool{false: c.named, true: c.bootstrap} {
			if d := p.Plan(bootstrap); d.Start != start || d.Prior != c.prior || (d.Warning != nil) != c.warns {
				t.Errorf("%q and %q, bootstrap %t: got %+v", c.intent, c.state, bootstrap, d)
			}
		}
	}
}

func TestACorruptStateFileCountsAsNoneAndIsKept(t *testing.T) {
	text := func(text string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(text), 0o644) }
	}
	for name, plant := range map[string]func(path string) error{
		"empty":     text(""),
		"cut short": text(`{"desired_state": "runn`),
		"a list":    text("[]"),
		"null":      text("null"),
		"100 MB":    func(path string) error { return errors.Join(text("{")(path), os.Truncate(path, 100<<20)) },
		"a folder":  func(path string) error { return os.MkdirAll(path+"/inside", 0o755) },
		"a pipe":    func(path string) error { return syscall.Mkfifo(path, 0o644) },
		"a loop":    func(path string) error { return os.Symlink(path, path) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newProfile(t)
			check.Must(t, plant(p.StateFile()))
			planted, err := os.Lstat(p.StateFile())
			check.Must(t, err)
			if d := p.Plan(false); d.Start || d.Prior != PriorCorrupt || !strings.Contains(d.Warning.Error(), p.StateFile()) {
				t.Errorf("got %+v", d)
			}
			check.Must(t, p.RecordIntent(true))
			if d := p.Plan(false); !d.Start || d.Warning != nil {
				t.Errorf("after a start: %+v", d)
			}
			copies, _ := filepath.Glob(p.StateFile() + ".corrupt-*")
			if len(copies) != 1 {
				t.Fatalf("copies: %q", copies)
			}
			if kept, err := os.Lstat(copies[0]); err != nil || !os.SameFile(kept, planted) {
				t.Errorf("%s is not the old file: %v", copies[0], err)
			}
		})
	}
}

func TestOnlyStaleFilesAreRemoved(t *testing.T) {
	p := newProfile(t)
	for _, name := range []string{pidFile, processesFile, "memory.db"} {
		write(t, p, name, "1")
	}
	check.Must(t, p.RemoveStale())
	check.Must(t, p.RemoveStale())
	if left, _ := filepath.Glob(p.Home + "/*"); !slices.Equal(left, []string{p.Home + "/memory.db"}) {
		t.Errorf("left: %q", left)
	}
}

func TestTheBootLogHasALinePerProfileAndRotates(t *testing.T) {
	v := Volume(t.TempDir())
	boot := []BootEntry{{"coder", Decision{Start: true, Prior: Running}}, {"idle", Decision{Prior: PriorNone}}}
	const when = `\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`
	oneBoot := regexp.MustCompile(`^` + when + ` profile=coder prior_state=running action=started\n` + when + ` profile=idle prior_state=none action=registered\n$`)
	check.Must(t, v.AppendBootLog(boot))
	first := read(t, v.BootLog())
	check.Must(t, v.AppendBootLog(boot))
	if second, ok := strings.CutPrefix(read(t, v.BootLog()), first); !ok || !oneBoot.MatchString(first) || !oneBoot.MatchString(second) {
		t.Errorf("got %q", read(t, v.BootLog()))
	}
	check.Must(t, os.Truncate(v.BootLog(), bootLogLimit))
	check.Must(t, v.AppendBootLog(boot))
	if !oneBoot.MatchString(read(t, v.BootLog())) || len(read(t, v.BootLog()+".1")) != bootLogLimit {
		t.Error("the full log was not rotated")
	}
}

func TestOnlyFoldersWithValidNamesAreProfiles(t *testing.T) {
	v := Volume(t.TempDir())
	for _, name := range []string{"coder", "Upper", "default", ".hidden"} {
		check.Must(t, os.MkdirAll(filepath.Join(v.Dir(), name), 0o755))
	}
	check.Must(t, os.WriteFile(filepath.Join(v.Dir(), "file"), nil, 0o644))
	names, skipped, err := v.List()
	if err != nil || !slices.Equal(names, []string{Default, "coder"}) || len(skipped) != 4 {
		t.Errorf("got %q, skipped %q, %v", names, skipped, err)
	}
	if p, err := v.Get(" Coder "); err != nil || p.Name != "coder" {
		t.Errorf("got %+v, %v", p, err)
	}
	if _, err := v.Get("codr"); err == nil || !strings.Contains(err.Error(), "did you mean coder") || !strings.Contains(err.Error(), "profile create codr") {
		t.Errorf("got %v", err)
	}
	for _, name := range []string{"", "..", "a/b", "-a", "é", strings.Repeat("a", 65)} {
		if _, err := CleanName(name); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}
