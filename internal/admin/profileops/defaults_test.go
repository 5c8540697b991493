package profileops

import (
	"fmt"
	"testing"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

func TestAnEditKeepsWhatTheDefaultHeld(t *testing.T) {
	f := newFixture(t, map[string]string{"config.yaml": "terminal:\n  timeout: 5\n"})
	t.Setenv("SUPERVISOR_RUN_DIR", t.TempDir())
	const source = "default at supervisor.yaml:1"
	f.must(policy.Defaults{
		"backend":            {Value: "kubernetes", Source: source},
		"egress_deny":        {Value: `["a.example"]`, Source: source},
		"egress_secrets":     {Value: `{"FIRST": ["b.example"]}`, Source: source},
		"docker_forward_env": {Value: `["ONE"]`, Source: source},
	}.Publish(paths.FindRunDir()))
	p := f.volume.At(profiles.Default)
	edit, err := f.DenyEgress(p, "c.example")
	f.must(err)
	check.Contains(t, fmt.Sprint(edit.Notes), source)
	f.must(f.hide("SECOND", "value", "d.example"))
	f.must(f.SetSecret(p, "TWO", "value", true))
	s := readable(p)
	check.Equal(t, fmt.Sprint(settings.RuleTexts(s.Egress.Deny), hostsOf(s, "FIRST"), hostsOf(s, "SECOND"), s.ForwardEnv),
		"[a.example c.example] [b.example] [d.example] [ONE TWO]")

	made, err := f.Create(t.Context(), "coder")
	f.must(err)
	check.Equal(t, readable(made).Backend, "kubernetes")
}
