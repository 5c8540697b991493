package doctor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

func TestWhichAddressesClash(t *testing.T) {
	for pair, want := range map[string]bool{
		"127.0.0.1:80 localhost:80": true, "0.0.0.0:80 10.0.0.1:80": true, "127.0.0.1:80 :80": true, "[::]:80 127.0.0.1:80": true,
		"127.0.0.1:80 127.0.0.2:80": false, ":80 :81": false,
	} {
		a, b, _ := strings.Cut(pair, " ")
		if got := (server{}).at(a).clashes(server{}.at(b)); got != want {
			t.Errorf("%s: got %t", pair, got)
		}
	}
}

func TestEachMistakeIsOneFindingHoweverManyProfilesShareIt(t *testing.T) {
	dir := t.TempDir()
	volume := profiles.Volume(dir)
	check.Must(t, os.MkdirAll(volume.At("coder").Home, 0o755))
	check.Must(t, os.WriteFile(volume.At("coder").ConfigFile(), []byte("\ufeffterminal:\r\n  container_pids: many\r\n"), 0o644))
	check.Must(t, os.WriteFile(filepath.Join(dir, "supervisor.yaml"), []byte("{data_dir: ., gateway: {}}"), 0o644))
	t.Setenv("SUPERVISOR_CONFIG", filepath.Join(dir, "supervisor.yaml"))
	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(dir, "none.sock"))
	t.Setenv("TERMINAL_CONTAINER_CPU", "lots")

	report, err := Run(t.Context(), Options{Volume: volume, RunDir: paths.RunDir(dir), Fix: true})
	check.Must(t, err)
	check.Equal(t, report.Healthy, false)
	var got []string
	for _, f := range report.Findings {
		if f.Level == Broken && f.Check != "volume" {
			got = append(got, f.Check+": "+strings.Join(f.Profiles, " "))
		}
	}
	if want := []string{"settings: default coder", "settings: coder", "docker: default coder"}; !slices.Equal(got, want) {
		t.Errorf("got %q from %+v", got, report.Findings)
	}
}
