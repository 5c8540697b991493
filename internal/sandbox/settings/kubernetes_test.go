package settings

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"hermes-supervisor/internal/testutil/check"
)

func parseKubernetes(config string, env map[string]string) (Kubernetes, error) {
	s, err := Parse("/data", []byte(config), env, func(string) (string, bool) { return "", false })
	return s.Kubernetes, err
}

func TestKubernetesKeysAsPeopleWriteThem(t *testing.T) {
	want := Kubernetes{
		Namespace: "agents", StorageClass: "fast.ssd", PullSecrets: []string{"hub", "own"},
		NodeSelector: map[string]string{"example.com/pool": "Big_1", "spot": "true"},
	}
	const names = "terminal:\n  kubernetes_namespace: agents\n  kubernetes_storage_class: fast.ssd\n  kubernetes_runtime_class: ''\n"
	for name, test := range map[string]struct {
		config string
		env    map[string]string
	}{
		"a map and a list": {config: names + "  kubernetes_node_selector: {example.com/pool: Big_1, spot: true}\n  kubernetes_pull_secrets: [hub, own]\n"},
		"kubectl's form":   {config: names + "  kubernetes_node_selector: example.com/pool=Big_1, spot=true\n  kubernetes_pull_secrets: hub, own\n"},
		"saved on Windows": {config: "\ufeffterminal:\r\n  Kubernetes_Namespace: ' Agents '\r\n  kubernetes_storage_class: fast.ssd \r\n" +
			"  kubernetes_node_selector:\r\n    - example.com/pool = Big_1\r\n    - spot=true\r\n  kubernetes_pull_secrets:\r\n    - Hub\r\n    - own\r\n"},
		"variables": {config: names, env: map[string]string{
			"TERMINAL_KUBERNETES_NODE_SELECTOR": "example.com/pool=Big_1,spot=true", "TERMINAL_KUBERNETES_PULL_SECRETS": `["hub", "own"]`,
		}},
	} {
		got, err := parseKubernetes(test.config, test.env)
		check.Must(t, err)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAWrongKubernetesKeyIsNamed(t *testing.T) {
	for key, values := range map[string][]string{
		"kubernetes_namespace":     {"../kube-system", "a b", "-a", "[a]"},
		"kubernetes_runtime_class": {"g_visor"},
		"kubernetes_node_selector": {"pool", "{pool: [a]}", "{a b: c}", "'=c'", "{pool: a/b}"},
		"kubernetes_pull_secrets":  {"{name: hub}", "[a/b]", "'[hub'"},
	} {
		for _, value := range values {
			_, err := parseKubernetes("terminal:\n  "+key+": "+value+"\n", nil)
			check.Contains(t, fmt.Sprint(err), "terminal."+key, "must be")
		}
	}
}

func TestUnderIsolationOnlyRootChoosesTheCluster(t *testing.T) {
	cluster := map[string]string{"TERMINAL_BACKEND": "kubernetes", "TERMINAL_KUBERNETES_NAMESPACE": "agents"}
	s, err := parseUnder(pinning(), isolatedHome, nil, nil, environment(cluster))
	check.Must(t, err)
	check.Equal(t, s.Backend+" "+s.Kubernetes.Namespace, "kubernetes agents")

	_, err = isolated(pinning(), "kubernetes_runtime_class: runc", cluster)
	check.Contains(t, fmt.Sprint(err), "terminal.backend", "terminal.kubernetes_namespace", "terminal.kubernetes_runtime_class")
	_, err = parseUnder(pinning(), isolatedHome, nil, nil, environment(map[string]string{"TERMINAL_BACKEND": "local"}))
	check.Contains(t, fmt.Sprint(err), "terminal.backend")
}
