package kubernetes

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

// The tests on a cluster are in e2e/platforms, and those of one that cannot be reached in e2e/deploy.

func parse(t *testing.T, terminal string) settings.Settings {
	t.Helper()
	s, err := settings.Parse("/data", []byte("terminal: {backend: kubernetes, "+terminal+"}"), nil, func(string) (string, bool) { return "", false })
	check.Must(t, err)
	return s
}

func TestWhatProtectsAndCannotBeAppliedIsRefused(t *testing.T) {
	for _, flags := range []string{"--network, none", "--net=none", "--network none", "--read-only", "-u, '1000'", "--cap-drop=CHOWN", "--runtime, runsc"} {
		check.Contains(t, fmt.Sprint(checkUse(parse(t, "docker_extra_args: ["+flags+"]"))), "terminal.docker_extra_args", "no command is run")
	}
	check.Contains(t, fmt.Sprint(checkUse(parse(t, "kubernetes_node_selector: {kubernetes.io/arch: s390x}"))), "kubernetes.io/arch")
	check.Must(t, checkUse(parse(t, "docker_extra_args: [--label, user, --gpus=all], docker_network: false")))
}

func TestATasksOwnFlagsAreJudgedToo(t *testing.T) {
	s, err := parse(t, "").With(settings.Extras{Flags: []string{"--read-only=true"}}, "the agent")
	check.Must(t, err)
	_, err = newBackend(t).Connect(t.Context(), s, sandbox.ConnectRequest{Task: "a"})
	check.Contains(t, fmt.Sprint(err), "--read-only", "no command is run")
}

func TestIsolationBoundsAPod(t *testing.T) {
	for terminal, says := range map[string]string{
		"docker_image: other":   "isolation.images",
		"container_cpu: 3":      "isolation.limits.cpu",
		"container_memory: 8g":  "isolation.limits.memory",
		"container_memory: 512": "",
	} {
		s := parse(t, terminal)
		s.Policy = &policy.Policy{Images: []string{settings.DefaultImage}, Limits: policy.Limits{CPU: 2, MemoryMB: 6000}}
		if says == "" {
			check.Must(t, checkUse(s))
			check.Equal(t, plan(s, "a").Strict, true)
		} else {
			check.Contains(t, fmt.Sprint(checkUse(s)), says)
		}
	}
}

func TestWhatCannotBeAppliedIsNamed(t *testing.T) {
	check.Equal(t, len(unapplied(parse(t, ""), false)), 0)
	notices := strings.Join(unapplied(parse(t, "docker_volumes: ['/a:/b'], credential_files: [token]"), true), "\n")
	check.Equal(t, strings.Contains(notices, "terminal.container_pids, terminal.credential_files, terminal.docker_volumes"), true)
}

func TestEveryWayToAskForLessNetworkCutsThePodOff(t *testing.T) {
	for terminal, want := range map[string][2]bool{
		"":                            {false, false},
		"docker_network: false":       {true, false},
		"egress_allow: [example.com]": {true, true},
		"egress_deny: [example.com]":  {true, true},
		"egress_allow: []":            {true, true},
		"egress_allow: [a.example.com], docker_network: false": {true, false},
	} {
		if p := plan(parse(t, terminal), "a"); [2]bool{p.CutOff, p.Filtered} != want {
			t.Errorf("%q: cut off %t, filtered %t", terminal, p.CutOff, p.Filtered)
		}
	}
}

func TestWhatIsAbandoned(t *testing.T) {
	now := time.Now()
	rule := reapRule{before: now.Add(-time.Minute), isDead: func(process string) bool { return process == "dead" }}
	for _, test := range []struct {
		state, task, process string
		age                  time.Duration
		all, want            bool
	}{
		{state: sandbox.StateRunning, task: "a", age: time.Hour, all: true},
		{state: sandbox.StateRunning, task: "a", process: "alive", age: time.Hour},
		{state: sandbox.StateRunning, task: "default", process: "dead", want: true},
		{state: link.StateExited, task: "a", age: time.Second},
		{state: link.StateExited, task: "a", age: time.Hour, want: true},
		{state: link.StatePending, task: "a", age: time.Hour, want: true},
		{state: link.StateExited, task: "default", age: time.Hour},
		{state: link.StateExited, task: "default", age: time.Hour, all: true, want: true},
		{state: link.StateRemoving, task: "a", process: "dead", age: time.Hour},
	} {
		rule.all = test.all
		pod := link.Pod{Sandbox: sandbox.Sandbox{State: test.state, Task: test.task}, Process: test.process, Since: now.Add(-test.age)}
		if rule.takes(pod) != test.want {
			t.Errorf("%+v: got the opposite", test)
		}
	}
}

func newBackend(t *testing.T) *Backend {
	t.Setenv("SUPERVISOR_RUN_DIR", t.TempDir())
	t.Setenv(kubeconfigVariable, "")
	home := t.TempDir()
	b, _ := Kind().New(driver.Profile{Volume: home, Name: "default", Home: home}, filepath.Join(home, "sandboxd")).(*Backend)
	t.Cleanup(func() { check.Must(t, b.Close(context.Background())) })
	return b
}

// There is no kubelink here, so any call would fail.
func TestAProfileThatNeverHadAPodCostsNoCall(t *testing.T) {
	b := newBackend(t)
	_, err := b.idFile.ID()
	check.Must(t, err)
	check.Equal(t, sandbox.IsUnused(b), true)
	check.Must(t, b.RemoveProfile(t.Context(), settings.Defaults(b.profile.Home), driver.Removal{Purge: true}))

	check.Must(t, b.record(""))
	check.Equal(t, sandbox.IsUnused(b), false)
	check.Contains(t, fmt.Sprint(b.RemoveProfile(t.Context(), settings.Defaults(b.profile.Home), driver.Removal{})), "kubelink")
}

func TestEachNamespaceThatWasUsedIsSearchedOnce(t *testing.T) {
	b := newBackend(t)
	for _, namespace := range []string{"", "closed", "now", "../forged", "", "old"} {
		check.Must(t, b.record(namespace))
	}
	var searched []string
	check.Must(t, b.inEachNamespace(parse(t, "kubernetes_namespace: now"), func(namespace string) error {
		if searched = append(searched, namespace); namespace == "closed" {
			return sandbox.Errorf(sandbox.CodePermission, "forbidden")
		}
		return nil
	}))
	check.Equal(t, strings.Join(searched, ","), "now,,closed,old")
}

func TestKubeconfigComesFromTheEnvironmentOrElseTheProfile(t *testing.T) {
	b := newBackend(t)
	write := func(text string) {
		check.Must(t, os.WriteFile(filepath.Join(b.profile.Home, ".env"), []byte(text), 0o600))
	}
	write("\ufeffKUBECONFIG=/etc/one:two\r\n")
	got, err := b.kubeconfig()
	check.Must(t, err)
	check.Equal(t, got, "/etc/one:"+b.profile.Home+"/two")

	write("KUBECONFIG=\"unfinished\n")
	check.Contains(t, fmt.Sprint(b.Ping(t.Context())), "cannot tell which cluster")

	t.Setenv(kubeconfigVariable, "/from/root")
	got, err = b.kubeconfig()
	check.Must(t, err)
	check.Equal(t, got, "/from/root")
}
