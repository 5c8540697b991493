package spec

import (
	"fmt"
	"strings"
	"testing"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

func TestThePolicyJudgesOnlyWhatAProfileAddsToTheDefaults(t *testing.T) {
	t.Setenv("SUPERVISOR_RUN_DIR", t.TempDir())
	check.Must(t, policy.Defaults{
		"docker_image":      {Value: "node"},
		"docker_volumes":    {Value: `["shared:/shared", "notes:/notes:ro"]`},
		"docker_extra_args": {Value: `["--dns", "192.0.2.1"]`},
	}.Publish(paths.FindRunDir()))
	sp := mustPlanUnder(t, somePolicy(), "")
	labels := map[string]string{LabelGrants: sp.grantsLabel()}
	check.Equal(t, sp.judge.Grants(labels), true)
	mustPlanUnder(t, somePolicy(), "docker_volumes: ['shared:/shared', 'notes:/notes:ro', 'cache:/cache']")

	for terminal, want := range map[string]string{
		"docker_image: ruby":                 "isolation.images",
		"docker_volumes: ['shared:/shared']": "isolation.mounts",
		"docker_volumes: ['shared:/shared', 'notes:/notes:ro', 'other:/other']": "isolation.mounts",
		"docker_extra_args: [--dns, 192.0.2.1, --privileged]":                   "isolation.flags",
		"docker_extra_args: [--dns, 192.0.2.2]":                                 "isolation.flags",
	} {
		if _, err := planUnder(somePolicy(), terminal); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", terminal, err, want)
		}
	}

	check.Must(t, policy.Defaults{}.Publish(paths.FindRunDir()))
	check.Equal(t, mustPlanUnder(t, somePolicy(), "").judge.Grants(labels), false)
}
