package settings

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	check.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check.Must(t, os.WriteFile(path, []byte(text), 0o600))
}

func forwardedNames(s Settings) string {
	return strings.Join(slices.Sorted(maps.Keys(s.Forwarded)), " ")
}

func TestTheAgentsKeysAreNoMistake(t *testing.T) {
	s := parsed(t, `terminal: {modal_mode: auto, home_mode: auto, singularity_image: a, modal_image: a, daytona_image: a, persistent_shell: true,
  env_passthrough: [], shell_init_files: [], auto_source_bashrc: true, SSH-Host: a, sudo_password: a, temp_dir: "", docker_shm_size: 1g}`, nil, nil)
	check.Equal(t, strings.Join(s.Warnings, "\n"), "")
	_, err := ParseValue("modal_image", "a")
	check.Contains(t, err.Error(), "Hermes Agent's own")
}

func TestAWrongValueThatTheAgentRunsWithIsOnlyAWarning(t *testing.T) {
	s := parsed(t, "terminal: {env_passthrough: [A, 'AWS_*'], auto_source_bashrc: maybe, docker_shm_size: [1]}", map[string]string{"A": "1"}, nil)
	check.Equal(t, len(s.Warnings), 3)
	check.Equal(t, forwardedNames(s), "")
	check.Equal(t, s.SourceBashrc && s.ShmSize == 1<<30, true)
	_, err := ParseValue("docker_shm_size", "lots")
	check.Contains(t, err.Error(), "a size such as")
}

func TestPassthroughLeavesOutProtectedAndEmptyVariables(t *testing.T) {
	secrets := map[string]string{"NOTION_TOKEN": "file", "HF_HOME": "x", "EMPTY": "", "OPENAI_API_KEY": "x", "GITHUB_TOKEN": "x", "UNLISTED": "x"}
	s := parsed(t, "terminal: {env_passthrough: [NOTION_TOKEN, HF_HOME, EMPTY, OPENAI_API_KEY, GITHUB_TOKEN], docker_forward_env: [GITHUB_TOKEN]}",
		secrets, map[string]string{"NOTION_TOKEN": ""})
	check.Equal(t, forwardedNames(s), "GITHUB_TOKEN HF_HOME NOTION_TOKEN")
	check.Equal(t, s.Forwarded["NOTION_TOKEN"], "file")
	check.Equal(t, len(s.Warnings), 1)
	check.Contains(t, s.Warnings[0], "OPENAI_API_KEY", "docker_forward_env")
}

func TestSkillsGetTheirVariablesOnlyWhenAllowed(t *testing.T) {
	dir, secrets := t.TempDir(), map[string]string{}
	for path, list := range map[string]string{
		"skills/a": "[PLAIN, {name: OPTIONAL, optional: true}, {env_var: ' ALIAS '}]", "team/b": "{name: EXTERNAL}", "skills/.archive/c": "[ARCHIVED]",
		"skills/greedy": "[ANTHROPIC_API_KEY, TELEGRAM_BOT_TOKEN, API_SERVER_KEY, SANDBOX_API_KEY, HERMES_DASHBOARD_PASSWORD, PATH]",
	} {
		write(t, filepath.Join(dir, path, "SKILL.md"), "---\nrequired_environment_variables: "+list+"\n---\n")
		for name := range strings.FieldsFuncSeq(list, func(c rune) bool { return c != '_' && (c < 'A' || c > 'Z') }) {
			secrets[name] = "x"
		}
	}
	const skills = "skills: {external_dirs: team}\n"
	check.Equal(t, forwardedNames(parsedIn(t, dir, skills, secrets, nil)), "")
	check.Equal(t, forwardedNames(parsedIn(t, dir, skills+"terminal: {forward_skill_env: true}", secrets, nil)), "ALIAS EXTERNAL OPTIONAL PLAIN")
}

func TestAChangeToASkillIsSeenAtOnce(t *testing.T) {
	dir := t.TempDir()
	declare := func(skill, name string) {
		write(t, filepath.Join(dir, "skills", skill, "SKILL.md"), "---\nrequired_environment_variables: ["+name+"]\n---\n")
	}
	missing := func() string { return strings.Join(Defaults(dir).MissingSkillEnv(), " ") }
	// Only a scan of files that have not been changed lately is kept.
	keepScan := func() {
		check.Must(t, filepath.WalkDir(dir, func(path string, _ os.DirEntry, _ error) error {
			return os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour))
		}))
		missing()
		check.Equal(t, lastScan.Load().isCurrent(), true)
	}
	declare("a", "A")
	keepScan()
	declare("a", "B")
	check.Equal(t, missing(), "B")
	keepScan()
	declare("a/deep", "C")
	check.Equal(t, missing(), "B C")
	keepScan()
	check.Must(t, os.RemoveAll(filepath.Join(dir, "skills/a")))
	check.Equal(t, missing(), "")
}

func TestExternalSkillsAreNumberedAsTheAgentDoes(t *testing.T) {
	dir := t.TempDir()
	for _, folder := range []string{"skills", "user/a", "b", "c"} {
		write(t, filepath.Join(dir, folder, "file"), "")
	}
	check.Must(t, os.Symlink("b", filepath.Join(dir, "link")))
	s := parsedIn(t, dir, "skills: {external_dirs: [skills, gone, '~/a', b/file, '${TEAM}', link, '$UNSET/c', '', ~, ' c ']}",
		map[string]string{"TEAM": dir + "/b"}, map[string]string{"HOME": dir + "/user"})
	want := []Folder{{dir + "/user/a", "external_skills/0"}, {dir + "/b", "external_skills/1"}, {dir + "/c", "external_skills/2"}}
	if got := s.ExternalSkills(); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestOnlyDifferentValuesConflict(t *testing.T) {
	s := parsed(t, "terminal:\n  timeout: 180\n  lifetime_seconds: 5m\n  sandbox_dir: boxes\n  container_cpu: 2",
		map[string]string{"TERMINAL_TIMEOUT": "60", "TERMINAL_LIFETIME_SECONDS": "300", "TERMINAL_SANDBOX_DIR": "boxes", "TERMINAL_CONTAINER_PIDS": "99"}, nil)
	want := []Conflict{{Key: "timeout", File: home + "/config.yaml:2", Variable: "TERMINAL_TIMEOUT in " + home + "/.env"}}
	if got := s.Conflicts(); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
