package config

import (
	"strings"
	"testing"

	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

const everyPolicyKey = `data_dir: /data
gateway: {env: {MODE: prod}}
isolation:
  enabled: true
  images: ["python:*"]
  mounts: ["/srv/datasets/:ro", cache]
  flags: [--gpus, --shm-size, -p]
  env: [TZ, https_proxy]
  limits: {cpu: 4, memory: 8g, pids: 1024, sandboxes: 16}
  profiles:
    Big-Customer:
      terminal: {Docker-Env: {Debug: 1}, docker_volumes: ["/a:/a"], backend: local}
      env: {DOCKER_HOST: "unix:///run/other.sock"}
  home_sockets: true
`

func TestIsolationBlock(t *testing.T) {
	const pinned = "pinned at /c/0.yaml:12"
	want := &policy.Policy{
		Volume: "/data", Images: []string{"python:*"}, Mounts: []policy.Mount{{Source: "/srv/datasets", ReadOnly: true}, {Source: "cache"}},
		Flags: []string{"gpus", "shm-size", "publish"}, Env: []string{"TZ", "https_proxy"}, Own: []string{"MODE"}, HomeSockets: true,
		Limits: policy.Limits{CPU: 4, MemoryMB: 8192, Pids: 1024, Sandboxes: 16},
		Profiles: map[string]policy.Pins{"big-customer": {
			Terminal: map[string]policy.Pin{
				"docker_env": {Value: `{"Debug": "1"}`, Source: pinned}, "docker_volumes": {Value: `["/a:/a"]`, Source: pinned},
				"backend": {Value: "local", Source: pinned},
			},
			Env: map[string]string{"DOCKER_HOST": "unix:///run/other.sock"},
		}},
	}
	for _, text := range []string{
		everyPolicyKey,
		"\ufeff" + strings.ReplaceAll(everyPolicyKey, "\n", " \r\n"),
		strings.NewReplacer("isolation", "Isolation", "true", "YES", ":ro", ": RO", "8g", "8 GB", "--gpus", "GPUs").Replace(everyPolicyKey),
	} {
		same(t, mustParse(t, text).Isolation, want)
	}
}

func TestWhatTurnsIsolationOn(t *testing.T) {
	for _, c := range []struct {
		text, variable string
		on             bool
	}{
		{"", "", false},
		{"", "0", false},
		{"", " True ", true},
		{"isolation: on", "", true},
		{"isolation: {flags: [--gpus]}", "", false},
		{"isolation: {flags: [--gpus]}", "1", true},
		{"isolation: {enabled: false}", "1", true},
		{"isolation: {enabled: true}", "0", true},
	} {
		parsed, err := Parse(Sources{Files: []File{{Text: []byte(c.text)}}}, func(name string) string {
			return map[string]string{isolationVariable: c.variable}[name]
		})
		if err != nil || (parsed.Isolation != nil) != c.on {
			t.Errorf("%+v: %+v, %v", c, parsed, err)
		}
	}
	for text, idle := range map[string]bool{"": false, "isolation: {flags: [--gpus]}": true, "isolation: {enabled: no}": false} {
		check.Equal(t, mustParse(t, text).IdlePolicy, idle)
	}
	_, err := Parse(Sources{}, func(name string) string { return map[string]string{isolationVariable: "ture"}[name] })
	if err == nil {
		t.Fatal("a misspelt switch left isolation off")
	}
	check.Contains(t, err.Error(), isolationVariable, `"ture"`)
}

func TestAMistakeInThePolicyNamesItsLine(t *testing.T) {
	for line, want := range map[string]string{
		"enabled: maybe":                       "not a switch",
		"enabled:":                             "has no value",
		"imgaes: [a]":                          `"images"`,
		"images:":                              "has no value",
		`images: ["a b"]`:                      "not an image's name",
		`images: ["${UNSET}"]`:                 "not an image's name",
		`mounts: ["/a:/b"]`:                    "the profile chooses the target",
		"mounts: [./a]":                        "neither an absolute path",
		`mounts: ["/srv/*"]`:                   "is a pattern",
		"mounts: [/srv, /srv/a]":               "could put a link",
		"flags: [--gpu]":                       "gpus",
		"flags: [--gpus=all]":                  "has a value",
		"env: [TOKEN=hunter2]":                 `"TOKEN=" is not`,
		"limits: {memory: lots}":               "such as 4g",
		"limits: {cpu: -1}":                    "cores",
		"limits: {cpu: }":                      "has no value",
		"limits: {disk: 1g}":                   "unknown key",
		"limits: {sandboxes: 0}":               "whole number",
		"profiles: {a/b: {terminal: {}}}":      "not a profile name",
		"profiles: {a: {docker_image: x}}":     "unknown key",
		"profiles: {a: {terminal: {imge: x}}}": "unknown key",
		"profiles: {a: {terminal: {docker_network: perhaps}}}": "true or false",
		"profiles: {a: {terminal: {docker_network: }}}":        "has no value",
		"profiles: {a: {terminal: {DOCKER_HOST: x}}}":          "under `env:`",
		"profiles: {a: {env: {PATH: /x}}}":                     "cannot be pinned",
	} {
		_, err := parseFiles("isolation:\n  " + line + "\n")
		if err == nil || !strings.HasPrefix(err.Error(), "/c/0.yaml:2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q on line 2", line, err, want)
		}
	}
}

func TestADropInCannotLiftALimitByLeavingItBlank(t *testing.T) {
	if _, err := parseFiles(everyPolicyKey, "isolation:\n  limits:\n"); err == nil {
		t.Error("the limits were dropped")
	}
	p := mustParse(t, everyPolicyKey, "isolation:\n  mounts:\n  limits: {cpu: 1}\n").Isolation
	same(t, p.Mounts, []policy.Mount{})
	same(t, p.Limits, policy.Limits{CPU: 1, MemoryMB: 8192, Pids: 1024, Sandboxes: 16})
}

func TestIsolationIsTurnedOnOrOffOnlyByARestart(t *testing.T) {
	on := mustParse(t, everyPolicyKey)
	check.Must(t, on.NeedsRestart(mustParse(t, everyPolicyKey, "isolation: {images: [node]}")))
	err := on.NeedsRestart(mustParse(t, everyPolicyKey, "isolation: {enabled: no}"))
	if err == nil {
		t.Fatal("an edit turned isolation off")
	}
	check.Contains(t, err.Error(), "/c/1.yaml:1: whether isolation is on")
}
