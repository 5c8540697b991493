//go:build e2e

package deploy

import (
	"testing"

	"hermes-supervisor/e2e/harness"
)

// The container has the Docker socket, so a command could run there if anything fell back on it.
func TestWithoutAClusterACommandSaysWhyAndRunsNowhere(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	c := harness.Start(t, harness.Options{Docker: true, Env: []string{"TERMINAL_BACKEND=kubernetes"}})
	c.WaitState(t, "gateway-default", "running")
	refuses := func(says ...string) {
		t.Helper()
		c.Hermes(t, "sandbox", "exec", "--", "true").Exits(125).Says(says...)
	}
	refuses("this is not a pod, and KUBECONFIG is not set")
	c.Hermes(t, "doctor").Exits(1).Says("KUBECONFIG")

	c.Sh(t, "echo KUBECONFIG=cluster.yaml >>/opt/data/.env").OK()
	refuses("KUBECONFIG names no file", "/opt/data/cluster.yaml")
	write := func(text string) { c.Exec(t, "sh", "-c", `printf %s "$0" >/opt/data/cluster.yaml`, text).OK() }
	write("")
	refuses("no current-context")
	write("clusters: {")
	refuses("cannot use KUBECONFIG")

	// The program that is to supply the token fails before any connection is made.
	write("\ufeffclusters: [{name: a, cluster: {server: 'https://127.0.0.1:6443'}}]\r\ncontexts: [{name: a, context: {cluster: a, user: a}}]\r\ncurrent-context: a\r\n" +
		"users: [{name: a, user: {exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: /bin/false}}}]\r\n")
	refuses("cannot reach the Kubernetes cluster at https://127.0.0.1:6443", "/bin/false")

	if made := c.Sandboxes(t); len(made) > 0 {
		t.Errorf("it made containers: %v", made)
	}
	harness.Eventually(t, "an idle gateway has no kubelink", func() bool { return c.Sh(t, "grep -qx kubelink /proc/[0-9]*/comm").Code != 0 })
}
