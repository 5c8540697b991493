package profileops

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/testutil/check"
)

func TestEditsOfEgressRulesKeepTheRestOfTheFile(t *testing.T) {
	const block = "# mine\r\nterminal:\r\n  egress_allow:\r\n    - A.example   # ours\r\n"
	for _, c := range []struct{ before, command, after, says string }{
		{"", "allow https://A.example/x *.b.example", "terminal:\n  egress_allow: [a.example, '*.b.example']\n", "first rule"},
		{block, "allow a.example b.example:22", block + "    - b.example:22\r\n", ""},
		{block + "    - b.example\r\n", "remove B.example.", block, ""},
		{block + "    - b..example\r\n", "remove b..example", block, ""},
		{block, "remove c.example", block, ""},
		{block, "remove a.example", "# mine\r\nterminal:\r\n  egress_allow: []\r\n", "allows nothing"},
		{"terminal:\n  egress_allow:\n", "allow a.example", "terminal:\n  egress_allow: [a.example]\n", ""},
		{"", "deny a.example", "terminal:\n  egress_deny: [a.example]\n", "only public hosts"},
		{"terminal:\n  egress_deny: [a.example]\n", "allow a.example", "terminal:\n  egress_deny: [a.example]\n  egress_allow: ['*', a.example]\n", "deny wins"},
		{"terminal:\n  egress_allow: ['*', a.example]\n  egress_deny: [a.example]\n", "remove a.example", "terminal:\n  egress_allow: ['*']\n  egress_deny: []\n", "allowed by the rule *"},
		{block, "allow b.example c.example:0", block, "1 to 65535"},
		{"terminal:\n  docker_extra_args: [--network=host]\n", "allow a.example", "terminal:\n  docker_extra_args: [--network=host]\n", "nothing was changed"},
	} {
		f, words := newFixture(t, map[string]string{"config.yaml": c.before}), strings.Fields(c.command)
		apply := map[string]func(profiles.Profile, ...string) (EgressEdit, error){"allow": f.AllowEgress, "deny": f.DenyEgress, "remove": f.RemoveEgress}[words[0]]
		edit, err := apply(f.volume.At(profiles.Default), words[1:]...)
		check.Equal(t, f.read("config.yaml"), c.after)
		check.Equal(t, edit.Changed, c.before != c.after)
		if said := fmt.Sprint(edit.Notes, err); !strings.Contains(said, c.says) || c.says == "" && said != "[] <nil>" {
			t.Errorf("%s: it says %s, want %q", c.command, said, c.says)
		}
	}
}

func TestPinnedEgressRulesAreNotReportedAsChanged(t *testing.T) {
	f, run := newFixture(t, nil), t.TempDir()
	t.Setenv("SUPERVISOR_RUN_DIR", run)
	check.Must(t, os.WriteFile(paths.RunDir(run).Policy(), []byte(`{"profiles": {"default": {"terminal": {"egress_allow": {"value": "[]"}}}}}`), 0o644))
	_, err := f.DenyEgress(f.volume.At(profiles.Default), "a.example")
	f.refused(err, "root has pinned")
}
