package settings

import (
	"fmt"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestAnAbsentAllowListDiffersFromAnEmptyOne(t *testing.T) {
	for terminal, want := range map[string]string{
		"egress_ca_files: [a.pem]": "false [*]", "egress_deny: [a.example]": "true [*]", "egress_deny:": "true [*]", "egress_secrets: {}": "true [*]",
		"egress_allow: []": "true []", "egress_allow:": "true []", "egress_allow: null": "true []", `egress_allow: ""`: "true []",
		"Egress-Allow:\r\n  - ' A.Example. '\r\n  -\r\n  - https://b.example/x # pasted\r": "true [a.example b.example]",
	} {
		s := parsed(t, "\ufeffterminal:\n  "+terminal+"\n", nil, nil)
		if got := fmt.Sprint(s.FiltersEgress(), s.Egress.Policy().Allow); got != want {
			t.Errorf("%q: got %s, want %s", terminal, got, want)
		}
	}
	check.Equal(t, parsed(t, "terminal: {egress_allow: [a.example], docker_network: false}", nil, nil).FiltersEgress(), false)
}

func TestABadRuleIsAnErrorWithItsLine(t *testing.T) {
	for config, want := range map[string]string{
		"terminal:\n  egress_allow:\n    - a.example\n    - b.example:0":     "config.yaml:4|1 to 65535",
		"terminal:\n  egress_deny:\n    - a.example: 22":                     "config.yaml:3|no space after a colon",
		"terminal:\n  egress_allow:\n    - *.example.com":                    "line 3|in quotes",
		"terminal:\n  egress_allow: {a.example: true}":                       "config.yaml:2|a list of rules",
		"terminal:\n  egress_secrets:\n    A: [a.example]\n    B: ['*']":     "config.yaml:4|too wide",
		"terminal:\n  egress_secrets:\n    A:":                               "config.yaml:3|has no host",
		"terminal:\n  egress_alow: [a.example]":                              "config.yaml:2|egress_allow",
		"terminal:\n  egress:\n    allow: [a.example]":                       "config.yaml:|egress_allow",
		"egress_allow: [a.example]":                                          "config.yaml:1|terminal",
		"terminal:\n  egress_deny: [a.example]\n  egress_deny: [b.example]":  "config.yaml:3|egress_deny",
		"terminal:\n  egress_allow: [" + strings.Repeat("a,", 5001) + "b]\n": "the limit is 5000",
	} {
		_, err := Parse(home, []byte(config), nil, environment(nil))
		check.Contains(t, fmt.Sprint(err), strings.Split(want, "|")...)
	}
}

func TestOnlyTheFirstRuleChangesTheSandbox(t *testing.T) {
	fingerprint := func(terminal string) string { return parsed(t, "terminal: {"+terminal+"}", nil, nil).Fingerprint() }
	check.Equal(t, fingerprint("egress_allow: []") == fingerprint(""), false)
	check.Equal(t, fingerprint("egress_allow: []"), fingerprint("egress_deny: [a.example], egress_secrets: {A: [b.example]}"))
}
