package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestTheEnvironmentChoosesTheVolumeAndTheProfile(t *testing.T) {
	top := t.TempDir()
	put := func(path, text string) {
		check.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(top, path)), 0o755))
		check.Must(t, os.WriteFile(filepath.Join(top, path), []byte(text), 0o600))
	}
	put("data/active_profile", "\ufeff active \r\n")
	put("profiles/old/logs/supervisor/current", "")
	put("empty.yaml", "")
	put("plain/site.json", `{"data_dir": "`+top+`/data"}`)
	put("app/site.json", `{"data_dir": "`+top+`/data", "app": "/agent"}`)
	put("nested/site.json", `{"data_dir": "`+top+`/profiles/new"}`)
	for _, c := range []struct{ run, variables, volume, profile string }{
		{"plain", "", "data", ""},
		{"app", "", "data", "active"},
		{"app", "HERMES_HOME=@/data", "data", "active"},
		{"app", "HERMES_HOME=@/data/profiles/x/", "data", "x"},
		{"app", "HERMES_HOME=@/data/profiles/x HERMES_PROFILE=y", "data", "y"},
		{"app", "HERMES_HOME=@/data/profiles/x SUPERVISOR_DATA_DIR=@/data", "data", "x"},
		{"app", "HERMES_HOME=@/data/profiles/x SUPERVISOR_DATA_DIR=@/other", "other", ""},
		{"none", "HERMES_HOME=@/data/profiles/x", "data", "x"},
		{"none", "HERMES_HOME=@/profiles/old", "profiles/old", ""},
		{"nested", "HERMES_HOME=@/profiles/new", "profiles/new", ""},
	} {
		all := "HERMES_HOME= HERMES_PROFILE= SUPERVISOR_DATA_DIR= SUPERVISOR_CONFIG=@/empty.yaml SUPERVISOR_RUN_DIR=@/" + c.run + " " + c.variables
		for entry := range strings.FieldsSeq(all) {
			name, value, _ := strings.Cut(entry, "=")
			t.Setenv(name, strings.Replace(value, "@", top, 1))
		}
		site, err := FindSite()
		check.Must(t, err)
		profile, _, err := site.Profile()
		check.Must(t, err)
		if site.DataDir != filepath.Join(top, c.volume) || profile != c.profile {
			t.Errorf("%s, %q: profile %q of %s, want %q of %s", c.run, c.variables, profile, site.DataDir, c.profile, c.volume)
		}
	}
}
