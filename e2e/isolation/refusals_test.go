//go:build e2e

package isolation

import (
	"os"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestWhereIsolationCannotBeEnforcedNoAgentStarts(t *testing.T) {
	t.Parallel()
	socket := func(uid int, mode os.FileMode) func(*testing.T) []string {
		return func(t *testing.T) []string {
			_, flags := mockEngine(t, uid, engineGroup, mode)
			return flags
		}
	}
	flags := func(flags ...string) func(*testing.T) []string { return func(*testing.T) []string { return flags } }
	for reason, test := range map[string]struct {
		flags func(*testing.T) []string
		slow  bool
	}{
		"anyone may open":       {flags: socket(0, 0o666)},
		"belongs to the user":   {flags: socket(10000, 0o600)},
		"has no Landlock":       {flags: withoutLandlock},
		"has no authentication": {flags: flags("-e", "DOCKER_HOST=tcp://127.0.0.1:2375")},
		"is in its home":        {flags("-e", "DOCKER_CERT_PATH=/opt/data/certs"), true},
		"look for programs":     {flags("-e", "PATH=/opt/hermes/bin:/opt/data/bin:/usr/local/bin:/usr/bin:/bin"), true},
		"is not root":           {flags("--user", "10000"), true},
	} {
		t.Run(reason, func(t *testing.T) {
			if test.slow {
				harness.Slow(t)
			}
			t.Parallel()
			r := rig{harness.Start(t, withAgent(t, harness.Options{Data: harness.VolumeData(t), Flags: slices.Concat(harness.Isolated(), test.flags(t))}))}
			if got := r.WaitState(t, "gateway-default", "failed").Reason; !strings.Contains(got, reason) {
				t.Errorf("the reason is %q", got)
			}
			r.Hermes(t, "run", "touch /opt/data/ran").Says("isolation is on")
			r.Exec(t, "s6-setuidgid", "hermes", "touch", "/opt/data/ran").Says("isolation is on")
			if r.ctl(t, "doctor").Exits(1).Says("the agent cannot start", reason); r.Data.Exists("ran") {
				t.Error("the app ran")
			}
		})
	}
}

// withoutLandlock stands in for an older kernel.
func withoutLandlock(t *testing.T) []string {
	profile := t.TempDir() + "/seccomp.json"
	harness.WriteFile(t, profile, `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["landlock_create_ruleset"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38}]}`)
	return []string{"--security-opt", "seccomp=" + profile}
}

func TestTheServiceUsersOwnGroupIsDroppedWhenItIsTheEngines(t *testing.T) {
	t.Parallel()
	_, engine := mockEngine(t, 0, 10000, 0o660)
	harness.Run(t, withAgent(t, harness.Options{Flags: append(harness.Isolated(), engine...), Command: []string{"run", openEngine}})).Says(denied)
}

func TestTheAppAsTheContainersCommandGetsNoVariableOfAnInitScript(t *testing.T) {
	t.Parallel()
	data := harness.BindData(t)
	data.Write(t, "profiles/coder/.env", "")
	result := harness.Run(t, withAgent(t, harness.Options{
		Data: data, Flags: harness.Isolated(), Command: []string{"-p", "coder", "run", "env; ls /opt/data"},
		Files: map[string]string{"/etc/cont-init.d/10-token": "#!/bin/sh\necho secret >/run/s6/container_environment/ADDED\n"},
	}))
	lacks(t, result.Says("HERMES_PROFILE=coder", denied).Stdout, "ADDED")
}

func TestTheDashboardNeedsASignInOnLoopback(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Flags: harness.Isolated(), Env: []string{"HERMES_DASHBOARD=1", "HERMES_DASHBOARD_HOST=127.0.0.1", "HERMES_DASHBOARD_INSECURE=1"}})
	c.WaitState(t, "dashboard", "failed")
	c.WaitLog(t, "needs a sign-in even on loopback")
	c.ExecWith(t, []string{"-d", "-e", "HERMES_DASHBOARD_PASSWORD=a long password"}, "hermes", "dashboard").OK()
	harness.Eventually(t, "it serves with a password", func() bool { return c.Exec(t, "bash", "-c", ": </dev/tcp/127.0.0.1/9119").Code == 0 })
}

func TestAPolicyThatTheServiceUserCanWriteStopsTheBoot(t *testing.T) {
	t.Parallel()
	c := harness.Create(t, harness.Options{Config: "isolation: {enabled: true}"})
	harness.Must(t, os.Chown(c.ConfigDir+"/50-test.yaml", 10000, 10000))
	harness.Docker(t, "start", "--attach", c.Name).Exits(78).Says("50-test.yaml", "could change the policy")
}
