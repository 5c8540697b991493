package policy_test

import (
	"os"
	"testing"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

func TestImagePatterns(t *testing.T) {
	const digest = "@sha256:0123"
	for pattern, names := range map[string]map[string]bool{
		"python:*": {
			"python": true, "python:3.12-slim": true, "docker.io/library/python:3": true, "python:3" + digest: true,
			"python:5000/evil": false, "evil/python:3": false, "example.com/python:3": false, "python3:1": false,
		},
		"python:3.12":        {"python:3.12": true, "python:3x12": false, "python:3.12" + digest: false, "python": false},
		"python:3*":          {"python:3.12": true, "python:3" + digest: false},
		"python":             {"python:latest": true, "python:3": false},
		"example.com/team/*": {"example.com/team/a/b:1": true, "example.com/teams/a": false, "example.com.evil.test/team/a": false},
		"*.example.com/*":    {"eu.example.com/a": true, "evil.test/x.example.com/a": false},
		"team/*":             {"team/a": true, "team.test/a": false},
		"*":                  {"example.com:5000/a" + digest: true},
	} {
		for name, want := range names {
			if got := (&policy.Policy{Images: []string{pattern}}).AllowsImage(name); got != want {
				t.Errorf("%s allows %s: %v", pattern, name, got)
			}
		}
	}
	check.Equal(t, new(policy.Policy).AllowsImage("any"), true)
	check.Equal(t, (&policy.Policy{Images: []string{}}).AllowsImage("any"), false)
}

func TestGives(t *testing.T) {
	p := policy.Policy{Env: []string{"TZ"}, Own: []string{"MODE"}}
	for variable, want := range map[string][2]bool{
		"TZ": {true, true}, "MODE": {true, true}, "PATH": {true, true}, "LC_ALL": {true, true},
		"OPENAI_API_KEY": {false, true}, "DOCKER_CERT_PATH": {false, false},
	} {
		if got := [2]bool{p.Gives("coder", variable), p.Gives("default", variable)}; got != want {
			t.Errorf("%s: %v", variable, got)
		}
	}
}

func TestADamagedPolicyIsNotTakenForNone(t *testing.T) {
	t.Setenv("SUPERVISOR_RUN_DIR", t.TempDir())
	if p, err := policy.InForce(); p != nil || err != nil {
		t.Errorf("with no file: %v, %v", p, err)
	}
	check.Must(t, os.WriteFile(paths.FindRunDir().Policy(), nil, 0o600))
	if _, err := policy.InForce(); err == nil {
		t.Error("an empty file gave no error")
	}
}
