//nolint:misspell // The misspellings are the inputs.
package settings

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

func refused(t *testing.T, input string, err error, says ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("%q is accepted", input)
		return
	}
	check.Contains(t, err.Error(), says...)
}

func TestWhatLooksLikeAProtectiveKeyIsRefusedWithItsLine(t *testing.T) {
	for _, config := range []string{
		"terminal:\n  docker_netwrok: false", "terminal:\n  network: false", "terminal:\n  dockerNetwork: false", "terminal:\n  docker_net: no",
		"terminal:\n  network_mode: none", "terminal:\n  no_network: true", "terminal:\n  {docker_network:false}", "terminal:\n  docker network: false",
		"terminal:\n  terminal.docker_network: false", "terminal:\n  docker: {network: false}", "terminal:\n  docker_network:", "terminal:\n  docker_network: ''",
		"terminal:\n  docker_extra_arg: [--read-only]", "terminal:\n  run_as_host_user: true", "terminal:\n  credentials_files: [a]", "terminal:\n  container_persistant: false",
		"terminal:\ndocker_network: false", "a: 1\ndocker_netwrok: maybe", "a: 1\nterminal.docker_network: false", "a: 1\nnetwork: false",
		"termnal:\n  docker_network: false", "agent:\n  terminal: {docker_network: false}", "agent:\n  docker_network: false", "a:\n- b: {docker_netwok: off}",
		"sandbox:\n  network: false", "terminal:\n  docker_env: {docker_network: false}", "terminal:\n  terminal: {docker_network: false}",
		"a: &a\n  docker_network: false\nterminal: {<: *a}", "terminal: {docker_network: false}\nterminal: {docker_network: true}",
		"terminal: {docker_extra_args: [--read-only],\n  docker_extra_args: [--init]}", "a: &a\n  docker_netwrok: false\nterminal: *a",
	} {
		_, err := Parse(home, []byte(config), nil, environment(nil))
		refused(t, config, err, "config.yaml:2")
	}
}

func TestEveryProtectiveKeyIsGuarded(t *testing.T) {
	for _, k := range protectiveKeys() {
		for i := range len(k.name) {
			config := fmt.Sprintf("terminal: {%s: %s}", k.name[:i]+k.name[i+1:], examples[k.name])
			_, err := Parse(home, []byte(config), nil, environment(nil))
			refused(t, config, err, k.name)
		}
		config := fmt.Sprintf("agent: {%s: %s}", k.name, examples[k.name])
		_, err := Parse(home, []byte(config), nil, environment(nil))
		refused(t, config, err, k.name)
	}
}

func TestTheRestOfTheFileRaisesNoAlarm(t *testing.T) {
	for _, config := range []string{
		"network: {force_ipv4: false}\nweb: {backend: a}\nauxiliary: {vision: {timeout: 3}}\ncredential_pool_strategies: {}\ntoolsets: [terminal]",
		"mcp_servers: {docker-network: {command: a, cwd: /a, env: {DOCKER_NETWORK: 'false', DOCKER_IMAGE: a}}, docker: {args: [a]}, terminal: {command: a}}",
		"plugins: {compose: {docker_network: backend}}\nprompt: |\n  docker_network: false",
		"open: &open {docker_network: true}\nclosed: &closed {docker_network: false, docker_image: a}\nterminal: {<<: *open}",
		"terminal:\n  docker_extra_args:\n  docker_env: {DOCKER_NETWORK: '0', HASH: '$2b$12$Abc', PRICE: 5$}",
	} {
		check.Equal(t, strings.Join(parsed(t, config, nil, nil).Warnings, "\n"), "")
	}
	check.Equal(t, parsed(t, "terminal: {docker_network: true, docker_network: false}", nil, nil).Network, false)
}

func loadFiles(t *testing.T, files ...string) (Settings, error) {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		write(t, filepath.Join(dir, files[i]), files[i+1])
	}
	return Load(dir)
}

func TestWhatLooksLikeAProtectiveVariableIsRefused(t *testing.T) {
	for _, env := range []string{
		"\nTERMINAL_DOCKER_NETWROK=false", "\nterminal_docker_network=false", "\nTERMINAL_NETWORK=0", "\nTERMNAL_DOCKER_NETWORK=false", "\nDOCKER_NETWORK=false",
		"\nterminal.docker_network=false", "\nexport A=hunter2 TERMINAL_DOCKER_NETWORK=false", "\nA=hunter2TERMINAL_DOCKER_NETWORK=false",
		"TERMINAL_DOCKER_NETWORK=false\nTERMINAL_DOCKER_NETWORK=",
	} {
		_, err := loadFiles(t, ".env", env)
		refused(t, env, err, ".env:2", "TERMINAL_DOCKER_NETWORK")
		check.Equal(t, strings.Contains(fmt.Sprint(err), "hunter2"), false)
	}
	s, err := loadFiles(t, ".env", "DOCKER_NETWORK=mine\nTERMINAL_ENV=docker\nTERMINAL_SSH_USER=a\nTERMINAL_LOCAL_PERSISTENT=1\nTERMINAL_PERSISTENT_SHELL=1\n"+
		"TERMINAL_DOCKER_NETWORK=\nA='$B c=d'\nB=pa$Sword\nC=\"a b=c\"\nD=-Xa -Db=c\nE=\"\\${A}\"")
	check.Must(t, err)
	check.Equal(t, strings.Join(s.Warnings, "\n"), "")
	t.Setenv("TERMINAL_DOCKER_NETWROK", "false")
	_, err = loadFiles(t)
	refused(t, "the environment", err, "TERMINAL_DOCKER_NETWROK in the environment")
}

func TestALineOfDotenvThatAShellWouldReadOtherwiseIsKeptAndWarnedOf(t *testing.T) {
	for line, value := range map[string]string{"export A=1 B=2": "1 B=2", "A=1;B=2": "1;B=2", "A=${B}": "${B}", `A="$HOME/a"`: "$HOME/a", "A=$(cat key)": "$(cat key)"} {
		s, err := loadFiles(t, ".env", "\n"+line, "config.yaml", "terminal: {docker_forward_env: [A]}")
		check.Must(t, err)
		if s.Forwarded["A"] != value || len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], ".env:2") || strings.Contains(s.Warnings[0], value) {
			t.Errorf("%s: got %q, with %q", line, s.Forwarded, s.Warnings)
		}
	}
}

func TestNoErrorHoldsAValueFromDotenv(t *testing.T) {
	for key, value := range examples {
		_, err := loadFiles(t, ".env", Variable(key)+"="+value+"OTHER_KEY=hunter2")
		if k, _ := keyNamed(key); k.role == protective || key == "docker_image" || key == "cwd" {
			refused(t, key, err, Variable(key))
		}
		check.Equal(t, strings.Contains(fmt.Sprint(err), "hunter2"), false)
	}
	_, err := loadFiles(t, ".env", `TERMINAL_CREDENTIAL_FILES=["../hunter2"]`)
	refused(t, "a file outside", err, "the value is not inside the profile")
	s, err := loadFiles(t, ".env", `TERMINAL_DOCKER_VOLUMES=["/hunter2:/a"]`)
	check.Must(t, err)
	check.Equal(t, strings.Contains(s.Errorf("docker_volumes", "/hunter2 is wrong").Error(), "hunter2"), false)
}

const closed = "terminal:\n  timeout: 5\n  docker_network: false\n"

func TestAFileThatIsOpenForWritingIsNotUsed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f, err := os.Create(filepath.Join(dir, "config.yaml"))
	check.Must(t, err)
	half := strings.Index(closed, "  docker")
	_, err = f.WriteString(closed[:half])
	check.Must(t, err)
	if _, err := Load(dir); !errors.Is(err, ErrIncomplete) {
		t.Errorf("got %v", err)
	}
	_, err = f.WriteString(closed[half:])
	check.Must(t, errors.Join(err, f.Close()))
	s, err := Load(dir)
	check.Must(t, err)
	check.Equal(t, s.Network, false)
}

func TestAFileThatHasLostAllItsSettingsIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ file, before, after string }{
		"emptied":   {"config.yaml", closed, ""},
		"removed":   {"config.yaml", closed, "-"},
		"cut short": {"config.yaml", "model: a\n" + closed, "model: a\n"},
		"a mount":   {"config.yaml", "terminal: {docker_volumes: [/a:/a]}", ""},
		"variable":  {".env", "TERMINAL_DOCKER_NETWORK=false", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			path := filepath.Join(dir, c.file)
			write(t, path, c.before)
			RememberEdit(dir)
			write(t, path, c.after)
			check.Must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
			if c.after == "-" {
				check.Must(t, os.Remove(path))
			}
			lastRead.Delete(path) // The record must do, as in a new process.
			if _, err := Load(dir); !errors.Is(err, ErrIncomplete) {
				t.Errorf("got %v", err)
			} else {
				check.Contains(t, err.Error(), "remove "+filepath.Join(dir, RecordName))
			}
			check.Must(t, os.Remove(filepath.Join(dir, RecordName)))
			_, err := Load(dir)
			check.Must(t, err)
		})
	}
}

func TestAMistakeElsewhereDoesNotHideAnEmptiedFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := filepath.Join(dir, "config.yaml")
	write(t, config, closed)
	RememberEdit(dir)
	write(t, config, closed+"\t[")
	_, err := Load(dir)
	refused(t, "bad syntax", err, "not valid YAML")
	check.Equal(t, errors.Is(err, ErrIncomplete), false)

	write(t, config, "# Only the first line is written.\n")
	write(t, filepath.Join(dir, ".env"), "TERMINAL_TIMEOUT=soonish")
	_, err = Load(dir)
	refused(t, "both", err, "TERMINAL_TIMEOUT", "no `terminal:` line")
	check.Equal(t, errors.Is(err, ErrIncomplete), true)
}

func TestRemovingAKeyByHandWorks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "config.yaml"), closed)
	RememberEdit(dir)
	write(t, filepath.Join(dir, "config.yaml"), "terminal:\n")
	s, err := Load(dir)
	check.Must(t, err)
	check.Equal(t, s.Network, true)
}

func TestAFileThatIsNotWhereItShouldBeIsRefused(t *testing.T) {
	_, err := loadFiles(t, "config.yml", closed)
	refused(t, "config.yml", err, "rename it to config.yaml")
	dir := t.TempDir()
	check.Must(t, os.Symlink("unmounted/config.yaml", filepath.Join(dir, "config.yaml")))
	_, err = Load(dir)
	refused(t, "a link to nothing", err, "does not exist")
}

func TestEveryReaderRefusesAnAliasBlowUp(t *testing.T) {
	list := "[&a [" + strings.Repeat("A,", 2000) + "], " + strings.Repeat("*a,", 2000) + "]"
	_, err := Parse(home, []byte("a: "+list), nil, environment(nil))
	refused(t, "config.yaml", err, "line 1", "aliases")
	_, parsed := input{text: list}.collection()
	check.Equal(t, parsed, false)
	check.Equal(t, len(declaredVariables([]byte("---\na: "+list+"\nrequired_environment_variables: [A]\n---\n"))), 0)
}
