package profileops

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
)

// fixture is a volume whose supervisor is down, and which has never reached an engine.
type fixture struct {
	*Ops
	t        *testing.T
	warnings []string
}

func newFixture(t *testing.T, files map[string]string) *fixture {
	f := &fixture{t: t}
	down := control.NewClient(filepath.Join(os.DevNull+"-none", "control.sock"))
	f.Ops = New(profiles.Volume(t.TempDir()), down, func(message string) { f.warnings = append(f.warnings, message) })
	for name, text := range files {
		f.write(name, text)
	}
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) refused(err error, says string) {
	f.t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		f.t.Errorf("got %v, want an error with %q", err, says)
	}
}

func (f *fixture) path(name string) string { return filepath.Join(string(f.volume), name) }

func (f *fixture) write(name, text string) {
	f.t.Helper()
	f.must(errors.Join(os.MkdirAll(filepath.Dir(f.path(name)), 0o755), os.WriteFile(f.path(name), []byte(text), 0o644)))
}

func (f *fixture) read(name string) string {
	f.t.Helper()
	data, err := os.ReadFile(f.path(name))
	f.must(err)
	return string(data)
}

// holds requires a folder to have exactly these entries.
func (f *fixture) holds(dir string, want ...string) {
	f.t.Helper()
	entries, _ := os.ReadDir(f.path(dir))
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

const (
	running   = `{"desired_state": "running", "gateway_state": "running"}`
	workspace = "/sandboxes/docker/default/workspace"
)

// usedProfile has one of every kind of file.
func usedProfile() map[string]string {
	return map[string]string{
		"profiles/coder/config.yaml":          "terminal: {credential_files: [token.json]}\n",
		"profiles/coder/.env":                 "KEY=hunter2\n",
		"profiles/coder/.env.bak":             "KEY=hunter1\n",
		"profiles/coder/token.json":           "hunter3",
		"profiles/coder/SOUL.md":              "kind",
		"profiles/coder/gateway_state.json":   running,
		"profiles/coder/.gateway-intent":      "running",
		"profiles/coder/gateway.pid":          "41",
		"profiles/coder/.sandbox-server/keys": "",
		"profiles/coder/.sandbox-keys":        "config.yaml terminal.credential_files\n",
		"profiles/coder/gateway.lock":         "",
		"profiles/coder" + workspace + "/app": "work",
		"logs/gateways/coder/current":         "a line",
		"logs/audit/coder/day.jsonl":          "a record",
	}
}

func TestOfTwentyCreatesOneWins(t *testing.T) {
	f := newFixture(t, nil)
	results := make([]error, 20)
	var all sync.WaitGroup
	for i := range results {
		all.Go(func() { _, results[i] = f.Create(t.Context(), " Coder") })
	}
	all.Wait()
	results = slices.DeleteFunc(results, func(err error) bool { return errors.As(err, new(*ExistsError)) })
	if !slices.Equal(results, []error{nil}) {
		t.Errorf("but for the losers: %v", results)
	}
	f.holds("profiles", "coder")
	f.holds("profiles/coder", ".env", "config.yaml")
	if info, err := os.Stat(f.path("profiles/coder/.env")); err != nil || info.Mode() != 0o600 {
		t.Errorf(".env: %v, %v", info, err)
	}
}

func TestNamesThatCannotBeTakenOrGivenUp(t *testing.T) {
	f := newFixture(t, map[string]string{"profiles/file": "", "profiles/a/x": "", "profiles/b/x": ""})
	for name, says := range map[string]string{"Default": "reserved", "tmp": "reserved", "../x": "not a profile name", "file": "not a folder", "b": "already"} {
		_, err := f.Create(t.Context(), name)
		f.refused(err, says)
		_, err = f.Rename(t.Context(), "a", name)
		f.refused(err, says)
	}
	_, err := f.Rename(t.Context(), "default", "other")
	f.refused(err, "cannot be renamed")
	_, err = f.Delete(t.Context(), "default")
	f.refused(err, "cannot be deleted")
	f.refused(f.Purge(t.Context(), "default"), "cannot be deleted")
	f.holds("profiles", "a", "b", "file")
}

func TestACloneHasSettingsAndSecretsButNoStateOrWorkspace(t *testing.T) {
	f := newFixture(t, usedProfile())
	_, _, err := f.Clone(t.Context(), "coder", "twin")
	f.must(err)
	f.holds("profiles/twin", ".env", ".env.bak", "SOUL.md", "config.yaml", "token.json")
	if f.read("profiles/twin/.env") != "KEY=hunter2\n" {
		t.Error("the secrets differ")
	}
}

func TestARenameTakesIntentLogsAndWorkspaceAlong(t *testing.T) {
	f := newFixture(t, usedProfile())
	f.write("logs/gateways/backend/current", "an earlier profile's")
	p, err := f.Rename(t.Context(), "coder", "backend")
	f.must(err)
	if !p.Plan(false).Start || f.read("logs/gateways/backend/current") != "a line" || f.read("profiles/backend"+workspace+"/app") != "work" {
		t.Error("something stayed behind")
	}
	f.holds("profiles", "backend")
	f.holds("logs/gateways", "backend")
	f.holds("logs/audit", "backend")
	if kept, _ := filepath.Glob(f.path(".trash/*/logs/current")); len(kept) != 1 {
		t.Error("the earlier logs are lost")
	}
}

func TestASandboxFolderThatNamesTheOldHomeIsPointedOut(t *testing.T) {
	f := newFixture(t, nil)
	f.write("profiles/coder/config.yaml", "terminal: {sandbox_dir: "+f.path("profiles/coder/boxes")+"}")
	_, _, err := f.Clone(t.Context(), "coder", "twin")
	f.must(err)
	_, err = f.Rename(t.Context(), "coder", "backend")
	f.must(err)
	if len(f.warnings) != 2 || !strings.Contains(f.warnings[0], "share") || !strings.HasSuffix(f.warnings[1], "sandbox_dir boxes") {
		t.Errorf("warnings: %q", f.warnings)
	}
}

func TestADeletedProfileComesBackWholeAndDown(t *testing.T) {
	f := newFixture(t, usedProfile())
	_, err := f.Delete(t.Context(), "coder")
	f.must(err)
	f.holds("profiles")
	f.holds("logs/gateways")
	f.holds("logs/audit")
	_, err = f.Create(t.Context(), "coder")
	f.must(err)
	_, err = f.Restore(t.Context(), "coder", "")
	f.refused(err, "--name")
	p, err := f.Restore(t.Context(), "coder", "old")
	f.must(err)
	if p.Plan(false).Start || f.read("logs/gateways/old/current") != "a line" || f.read("profiles/old"+workspace+"/app") != "work" {
		t.Error("it is up, or not whole")
	}
	f.holds("logs/audit/old", "day.jsonl")
	f.holds(".trash")
}

func TestLaterOperationsEraseOnlyExpiredTrashAndAbandonedWork(t *testing.T) {
	stamp := func(age time.Duration) string { return time.Now().Add(-age).UTC().Format(trashTime) }
	recent := "recent." + stamp(TrashLife-time.Hour)
	f := newFixture(t, map[string]string{
		".trash/old." + stamp(TrashLife+time.Hour) + "/profile/x": "", ".trash/" + recent + "/profile/x": "", ".trash/someone's/x": "",
		"profiles/.work-killed/x": "", "profiles/.work-slow/x": "",
	})
	for _, name := range []string{"killed", "slow"} {
		f.must(os.Chtimes(f.path("profiles/.work-"+name), time.Time{}, time.Now().Add(-time.Hour)))
	}
	done, _ := claim(f.path("profiles/.work-slow"))
	defer done()
	_, err := f.Restore(t.Context(), "old", "")
	f.refused(err, "7 days")
	_, err = f.Create(t.Context(), "new")
	f.must(err)
	f.holds(".trash", recent, "someone's")
	f.holds("profiles", ".work-slow", "new")
	f.must(f.Purge(t.Context(), "recent"))
	f.holds(".trash", "someone's")
}

func TestAPurgeFollowsNoLink(t *testing.T) {
	f := newFixture(t, usedProfile())
	f.write("precious/file", "kept")
	f.must(os.Symlink(f.path("precious"), f.path("profiles/coder"+workspace+"/link")))
	f.must(os.Chmod(f.path("profiles/coder"+workspace), 0o555))
	f.must(f.Purge(t.Context(), "coder"))
	f.holds("profiles")
	f.holds("logs/gateways")
	f.holds("logs/audit")
	f.holds(".trash")
	f.holds("precious", "file")
}

func TestAFolderIsNotMovedUnderAnotherContainersGateway(t *testing.T) {
	f := newFixture(t, usedProfile())
	own, err := f.volume.TryOwn()
	f.must(err)
	defer own.Release()
	_, err = f.Delete(t.Context(), "coder")
	f.refused(err, "is held by")
	f.holds("profiles", "coder")
}

func TestOnlyAProfileWithASandboxNeedsTheEngine(t *testing.T) {
	f := newFixture(t, usedProfile())
	f.write(".install-id", "an install that has had sandboxes")
	f.write("engine.sock", "no socket")
	t.Setenv("DOCKER_HOST", "unix://"+f.path("engine.sock"))
	f.write("profiles/plain/config.yaml", "")
	_, err := f.Delete(t.Context(), "plain")
	f.must(err)
	_, err = f.Delete(t.Context(), "coder")
	f.refused(err, "cannot reach Docker")
	f.holds("profiles", "coder")

	f.must(os.Remove(f.path("engine.sock")))
	_, err = f.Delete(t.Context(), "coder")
	f.must(err)
	if len(f.warnings) != 1 || !strings.Contains(f.warnings[0], "no Docker socket") {
		t.Errorf("warnings: %q", f.warnings)
	}
}

func (f *fixture) export(name string, withSecrets bool) *bytes.Buffer {
	var data bytes.Buffer
	_, err := f.Export(f.t.Context(), f.volume.At(name), &data, Include{Secrets: withSecrets})
	f.must(err)
	return &data
}

func TestAnExportHoldsSecretsOnlyWhenAsked(t *testing.T) {
	from, to := newFixture(t, usedProfile()), newFixture(t, nil)
	_, _, err := to.Import(t.Context(), from.export("coder", false), "")
	to.must(err)
	to.holds("profiles/coder", ".env", "SOUL.md", "config.yaml", "sandboxes")
	if to.read("profiles/coder/.env") != envTemplate || to.read("profiles/coder"+workspace+"/app") != "work" {
		t.Error("wrong contents")
	}
	_, _, err = to.Import(t.Context(), from.export("coder", true), "")
	to.refused(err, "--name")
	_, _, err = to.Import(t.Context(), from.export("coder", true), "full")
	to.must(err)
	to.holds("profiles/full", ".env", ".env.bak", "SOUL.md", "config.yaml", "sandboxes", "token.json")
	for name, want := range map[string]fs.FileMode{".env": 0o600, "sandboxes": 0o700} {
		if info, err := os.Stat(to.path("profiles/full/" + name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestAnExportOfDefaultLeavesOutTheVolumeAndItself(t *testing.T) {
	f := newFixture(t, usedProfile())
	for _, name := range []string{"SOUL.md", ".install-id", ".trash/x", "lost+found/x", profiles.OwnerFile} {
		f.write(name, "x")
	}
	_, err := f.ExportFile(t.Context(), f.volume.At("default"), f.path("backup.tar.gz"), Include{})
	f.must(err)
	_, _, err = f.Import(t.Context(), strings.NewReader(f.read("backup.tar.gz")), "")
	f.refused(err, "--name")
	_, _, err = f.Import(t.Context(), strings.NewReader(f.read("backup.tar.gz")), "copy")
	f.must(err)
	f.holds("profiles/copy", ".env", "SOUL.md", "config.yaml")
}

func TestAFailedImportLeavesNothing(t *testing.T) {
	f := newFixture(t, usedProfile())
	whole := f.export("coder", true).String()
	for text, says := range map[string]string{whole[:len(whole)-4]: "cut short", "": "empty", strings.Repeat("text", 500): "not a .tar"} {
		_, _, err := f.Import(t.Context(), strings.NewReader(text), "copy")
		f.refused(err, says)
		f.holds("profiles", "coder")
	}
}

func TestAnExportSaysThatWorkspacesOnAnotherMachineAreLeftOut(t *testing.T) {
	t.Setenv("DOCKER_HOST", "")
	f := newFixture(t, map[string]string{"profiles/coder/.env": "DOCKER_HOST=tcp://engine.invalid:2376\n", "profiles/coder/sandboxes/extras/a.json": "{}"})
	report, err := f.Export(t.Context(), f.volume.At("coder"), new(bytes.Buffer), Include{Secrets: true})
	f.must(err)
	if len(report.LeftOut) != 1 || !strings.Contains(report.LeftOut[0].Reason, "DOCKER_HOST") {
		t.Errorf("left out: %v", report.LeftOut)
	}
}
