package settings

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

const rootsLine = "default at supervisor.yaml:3"

// publishDefaults puts keys and values, given in turn, in force.
func publishDefaults(t *testing.T, pairs ...string) {
	t.Setenv("SUPERVISOR_RUN_DIR", t.TempDir())
	defaults := policy.Defaults{}
	for pair := range slices.Chunk(pairs, 2) {
		defaults[pair[0]] = policy.Pin{Value: pair[1], Source: rootsLine}
	}
	check.Must(t, defaults.Publish(paths.FindRunDir()))
}

func TestDefaultsComeAfterTheProfileAndThePins(t *testing.T) {
	publishDefaults(t, "timeout", "1", "cwd", "/a", "docker_image", "a", "docker_network", "false", "egress_deny", `["example.com"]`)
	s, err := isolated(pinning("docker_image", "b", "egress_allow", `["*"]`), "timeout: 2", map[string]string{"TERMINAL_CWD": "/b"})
	check.Must(t, err)
	check.Equal(t, fmt.Sprintln(s.Timeout, s.Cwd, s.Image, s.Network, RuleTexts(s.Egress.Deny)), "2s /b b false [example.com]\n")
	check.Equal(t, fmt.Sprint(s.Inherited()), fmt.Sprint(map[string]string{"docker_network": rootsLine, "egress_deny": rootsLine}))
	check.Equal(t, len(s.Warnings), 0)
	check.Equal(t, len(s.listDecisive(nil)), 0)

	if s, err = isolated(nil, "broken: [", nil); err == nil || s.Network {
		t.Errorf("a broken file lifted a default: %v, %v", s.Network, err)
	}
	check.Must(t, os.WriteFile(policy.DefaultsFile(paths.FindRunDir()), []byte("{"), 0o644))
	_, err = isolated(nil, "", nil)
	check.Contains(t, fmt.Sprint(err), "cannot read the sandbox defaults")
}

func TestIsolationDoesNotTakeADefaultForTheProfilesAsking(t *testing.T) {
	publishDefaults(t, "audit_days", "3", "docker_forward_env", `["ROOTS"]`, "cwd", "/srv", "container_memory", "8g")
	p := pinning()
	p.Limits.MemoryMB = 1024
	for _, terminal := range []string{"", "audit_days: 3, docker_forward_env: [ROOTS, GIVEN]"} {
		s, err := isolated(p, terminal, nil)
		check.Must(t, err)
		check.Equal(t, fmt.Sprintln(s.AuditDays, s.Forwarded["ROOTS"], s.MemoryMB), "3 root's secret 1024\n")
	}
	for terminal, want := range map[string]string{
		"audit_days: 2":                       "cannot shorten",
		"docker_mount_cwd_to_workspace: true": "outside the profile",
		"docker_forward_env: [DOCKER_TLS]":    "isolation.env",
	} {
		_, err := isolated(p, terminal, nil)
		check.Contains(t, fmt.Sprint(err), want)
	}
}

func TestASecretOfTheDefaultsGoesOnlyWhereRootSendsIt(t *testing.T) {
	publishDefaults(t, "egress_secrets", `{"ROOTS": ["example.com"]}`)
	s, err := isolated(pinning(), "", nil)
	check.Must(t, err)
	check.Equal(t, s.Hidden[0].Value, "root's secret")
	for _, terminal := range []string{
		"egress_secrets: {ROOTS: [example.org]}", "egress_secrets: {}, docker_forward_env: [ROOTS]", "egress_ca_files: [ca.pem]",
	} {
		s, err := isolated(pinning(), terminal, nil)
		check.Contains(t, fmt.Sprint(err), "isolation.env")
		check.Equal(t, slices.Contains(s.SecretValues(), "root's secret"), false)
	}
}
