package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestAHiddenNameIsForwardedByNoKey(t *testing.T) {
	dir := t.TempDir()
	check.Must(t, os.MkdirAll(dir+"/skills/s", 0o755))
	check.Must(t, os.WriteFile(dir+"/skills/s/SKILL.md", []byte("---\nrequired_environment_variables: [SKILL]\n---\n"), 0o600))
	s := parsedIn(t, dir, `terminal: {env_passthrough: [PASSED, GITHUB_TOKEN], forward_skill_env: true,
  egress_secrets: {PASSED: [a.example], SKILL: [a.example], GITHUB_TOKEN: [a.example]}}`,
		map[string]string{"PASSED": "333", "SKILL": ""}, map[string]string{"PASSED": "stale", "SKILL": "22", "GITHUB_TOKEN": "1"})
	check.Equal(t, fmt.Sprint(s.Forwarded, s.Warnings, s.MissingSkillEnv(), s.SecretValues()), "map[] [] [] [333 22 1]")
}

func TestANameCannotBeHiddenAndForwarded(t *testing.T) {
	const config = "terminal:\n  egress_secrets: {TOKEN: [a.example]}\n"
	_, err := Parse(home, []byte(config+"  docker_forward_env: [OTHER, TOKEN]\n"), nil, environment(nil))
	check.Contains(t, fmt.Sprint(err), "terminal.egress_secrets", "config.yaml:2", "TOKEN is also in terminal.docker_forward_env", "config.yaml:3")
	_, err = Parse(home, []byte(config), nil, environment(map[string]string{Variable("docker_forward_env"): `["TOKEN"]`}))
	check.Contains(t, fmt.Sprint(err), "TOKEN is also in", "in the environment")
}

// Workspaces hold placeholders, so no release may change them.
func TestAPlaceholderIsFixed(t *testing.T) {
	check.Equal(t, Placeholder("GITHUB_TOKEN"), "hermes_placeholder_GITHUB_TOKEN_d29e33c33d87")
}

func TestHideVariable(t *testing.T) {
	s := parsed(t, "terminal: {egress_secrets: {A: [a.example], LONG: [a.example], SHORT: [a.example], UNSET: [a.example]}}",
		map[string]string{"A": "the-value", "LONG": "the-value-and-more", "SHORT": "1"}, nil)
	spell := strings.NewReplacer("<A>", Placeholder("A"), "<LONG>", Placeholder("LONG"), "<SHORT>", Placeholder("SHORT"), "<UNSET>", Placeholder("UNSET"))
	for given, want := range map[string]string{
		"A=an older value":               "A=<A>",
		"A":                              "A=<A>",
		"SHORT=1":                        "SHORT=<SHORT>",
		"UNSET=the-value":                "UNSET=<UNSET>",
		"URL=https://me:the-value@host/": "URL=https://me:<A>@host/",
		"B=the-value-and-more,the-value": "B=<LONG>,<A>",
		"DEBUG=1":                        "DEBUG=1",
		"a=other":                        "a=other",
	} {
		check.Equal(t, s.HideVariable(given), spell.Replace(want))
	}
}

func TestACredentialFileMayNotHoldAHiddenValue(t *testing.T) {
	dir := t.TempDir()
	check.Must(t, os.Mkdir(dir+"/folder", 0o755))
	check.Must(t, os.Symlink("folder", dir+"/link"))
	for name, text := range map[string]string{".env": `TOKEN="the\"value"`, "folder/hosts.yml": `token: the"value`, "clean": Placeholder("TOKEN")} {
		check.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	s, err := Parse(dir, []byte("terminal: {credential_files: [clean, missing], egress_secrets: {TOKEN: [a.example]}}"), map[string]string{"TOKEN": `the"value`}, environment(nil))
	check.Must(t, err)
	_, err = s.ForTask("default")
	check.Must(t, err)
	for _, file := range []string{".env", "folder/hosts.yml", "folder", "link"} {
		check.Must(t, s.SaveExtras("default", Extras{CredentialFiles: []string{file}}))
		_, err = s.ForTask("default")
		check.Contains(t, fmt.Sprint(err), "terminal.credential_files", "would show TOKEN", Placeholder("TOKEN"))
		check.Equal(t, strings.Contains(err.Error(), `the"value`), false)
	}
}
