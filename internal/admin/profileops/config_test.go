package profileops

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/settings"
)

func TestTheTemplateShowsTheRealDefaults(t *testing.T) {
	p := profiles.Profile{Home: "/home"}
	uncommented := regexp.MustCompile(`(?m)^  # `).ReplaceAll(configTemplate, []byte("  "))
	s, err := fileSettings(p, uncommented)
	if err != nil || len(s.Warnings) > 0 || s.Source("timeout") == settings.SourceDefault {
		t.Fatalf("got %v, %q", err, s.Warnings)
	}
	sameValue := cmp.Comparer(func(a, b settings.Value) bool { return a.String() == b.String() })
	if diff := cmp.Diff(settings.Defaults(p.Home).Values(), s.Values(), sameValue); diff != "" {
		t.Error(diff)
	}
}

func TestASettingIsInForceUntilItIsUnset(t *testing.T) {
	const before = "# mine\nmodel:   big\n\nterminal:\n  cwd: /src # here\n"
	f := newFixture(t, map[string]string{"config.yaml": before})
	p := f.volume.At(profiles.Default)
	for key, value := range map[string]string{"terminal.timeout": "60", "docker_image": "1.10", "Terminal.Docker-Env": `{"A":"on"}`, "terminal.docker_volumes": `["/a:/b:ro"]`} {
		_, err := f.SetConfig(p, key, value)
		f.must(err)
		if got, err := f.Config(p, key); err != nil || len(got) != 1 || got[0].String() != value || got[0].Source != p.ConfigFile()+":6" {
			t.Errorf("%s: got %v, %v", key, got, err)
		}
		if _, found, err := f.UnsetConfig(p, key); err != nil || !found || f.read("config.yaml") != before {
			t.Errorf("%s: %t, %v, %q", key, found, err, f.read("config.yaml"))
		}
	}
}

func TestABadSettingChangesNothing(t *testing.T) {
	f := newFixture(t, nil)
	for _, c := range [][3]string{
		{"terminal.timeout", "soon", "seconds"},
		{"terminal.docker_imag", "x", "docker_image"},
		{"termnal.timeout", "1", "terminal.timeout"},
		{"terminal.backend", "modal", "singularity or local"},
		{"terminal.docker_extra_args", `["--no-such-flag"]`, "--no-such-flag"},
		{"terminal.credential_files", `["../other/.env"]`, "inside the profile"},
	} {
		_, err := f.SetConfig(f.volume.At(profiles.Default), c[0], c[1])
		f.refused(err, c[2])
	}
	if exists(f.path("config.yaml")) {
		t.Errorf("wrote %q", f.read("config.yaml"))
	}
}

func TestAFileWithSeveralMistakesCanBeMendedOneAtATime(t *testing.T) {
	f := newFixture(t, map[string]string{"config.yaml": "terminal:\n  timeout: soon\n  container_cpu: many\n  typo: 1\n"})
	p := f.volume.At(profiles.Default)
	_, err := f.SetConfig(p, "terminal.timeout", "5")
	f.must(err)
	for _, key := range []string{"terminal.container_cpu", "terminal.typo"} {
		_, _, err = f.UnsetConfig(p, key)
		f.must(err)
	}
	if got := f.read("config.yaml"); got != "terminal:\n  timeout: 5\n" || len(f.warnings) != 1 {
		t.Errorf("got %q, warnings %q", got, f.warnings)
	}
}

func TestAnOverriddenSettingIsPointedOut(t *testing.T) {
	f := newFixture(t, map[string]string{".env": "TERMINAL_TIMEOUT=9\n"})
	_, err := f.SetConfig(f.volume.At(profiles.Default), "terminal.timeout", "5")
	if err != nil || len(f.warnings) != 1 || !strings.Contains(f.warnings[0], "TERMINAL_TIMEOUT") {
		t.Errorf("got %v, warnings %q", err, f.warnings)
	}
}

func TestALinkedConfigStaysALink(t *testing.T) {
	f := newFixture(t, map[string]string{"shared.yaml": ""})
	f.must(os.Symlink("shared.yaml", f.path("config.yaml")))
	_, err := f.SetConfig(f.volume.At(profiles.Default), "terminal.timeout", "5")
	if err != nil || !strings.Contains(f.read("shared.yaml"), "timeout: 5") {
		t.Errorf("got %v, %q", err, f.read("shared.yaml"))
	}
}

func TestSecretsSetAtOnceAreAllKeptPrivatelyAndForwardedOnce(t *testing.T) {
	f := newFixture(t, map[string]string{".env": "OLD=1\n", "config.yaml": "terminal:\n  docker_forward_env: OLD\n"})
	p := f.volume.At(profiles.Default)
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			if err := f.SetSecret(p, fmt.Sprint("KEY", i%4), "a $b #c", true); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if found, err := f.UnsetSecret(p, "KEY3"); !found || err != nil {
		t.Errorf("got %t, %v", found, err)
	}
	got, err := Secrets(p)
	if want := []Secret{{"KEY0", true, nil}, {"KEY1", true, nil}, {"KEY2", true, nil}, {"OLD", true, nil}}; err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if s := readable(p); s.Forwarded["KEY0"] != "a $b #c" || strings.Count(f.read("config.yaml"), "KEY0") != 1 {
		t.Errorf("got %q from %q", s.Forwarded, f.read("config.yaml"))
	}
	if info, err := os.Stat(p.EnvFile()); err != nil || info.Mode() != 0o600 {
		t.Errorf(".env: %v, %v", info, err)
	}
}

func TestASecretIsNotSavedWhenItCannotBeForwarded(t *testing.T) {
	f := newFixture(t, map[string]string{".env": "", "config.yaml": "terminal: [\n"})
	f.refused(f.SetSecret(f.volume.At(profiles.Default), "KEY", "hunter2", true), "config.yaml")
	if f.read(".env") != "" {
		t.Error("half of it was done")
	}
}

func TestASecretIsListedAsForwardedWhicheverKeyPassesItOn(t *testing.T) {
	f := newFixture(t, map[string]string{
		"config.yaml":       "terminal: {docker_forward_env: [A], env_passthrough: [B, OPENAI_API_KEY], forward_skill_env: true}",
		"skills/s/SKILL.md": "---\nrequired_environment_variables: [C]\n---\n",
		".env":              "A=\nB=1\nC=1\nD=1\nOPENAI_API_KEY=1\n",
	})
	got, err := Secrets(f.volume.At("default"))
	f.must(err)
	if want := []Secret{{"A", true, nil}, {"B", true, nil}, {"C", true, nil}, {"D", false, nil}, {"OPENAI_API_KEY", false, nil}}; !cmp.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
