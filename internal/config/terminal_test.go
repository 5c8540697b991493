package config

import (
	"strings"
	"testing"

	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

func TestSandboxDefaults(t *testing.T) {
	const text = "Terminal:\n  Docker-Network: false\n  docker_env: {Debug: 1}\n  timeout: 5\n"
	want := policy.Defaults{
		"docker_network": {Value: "false", Source: "default at /c/0.yaml:2"},
		"docker_env":     {Value: `{"Debug": "1"}`, Source: "default at /c/0.yaml:3"},
		"egress_allow":   {Value: "[]", Source: "default at /c/2.yaml:1"},
	}
	for _, first := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", " \r\n")} {
		c, err := parseFiles(first, "terminal:\n", "terminal: {timeout: , egress_allow: }")
		check.Must(t, err)
		same(t, c.Terminal, want)
	}
}

func TestAMistakeInTheDefaultsNamesItsLine(t *testing.T) {
	for line, want := range map[string]string{
		"docker_netwrok: false":     "docker_network", //nolint:misspell // The misspelling is the input.
		"docker_network: perhaps":   "true or false",
		"docker_network:":           "has no value",
		"egress_deny: ${UNSET}":     "has no value",
		"egress_secrets: {TOKEN: }": "has no value",
		`egress_allow: ["a b"]`:     "egress_allow",
		"container_memory: lots":    "such as 4g",
		"sandbox_dir: /srv/boxes":   "would share",
		"sandbox_dir: ../boxes":     "would share",
	} {
		_, err := parseFiles("terminal:\n  " + line + "\n")
		if err == nil || !strings.HasPrefix(err.Error(), "/c/0.yaml:2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q on line 2", line, err, want)
		}
	}
}
