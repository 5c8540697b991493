//go:build e2e

package platforms

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox/settings"
)

const (
	// image is the tag that `make up` builds and starts.
	image = "hermes-supervisor:dev"
	// makeUpLoaded is `make up` for an image that was loaded, and so needs no build.
	makeUpLoaded = "make --old-file=image up"
)

// install is a copy of the product that a user has on a machine.
type install struct {
	account
	// command is how that user runs hermes.
	command string
}

func inContainer(a account) install { return install{a, "docker exec hermes hermes"} }

// coder runs hermes for the profile that the README makes.
func (in install) coder(t *testing.T, args string) harness.Result {
	t.Helper()
	return in.sh(t, in.command+" -p coder "+args)
}

// exec runs a shell line in the sandbox.
func (in install) exec(t *testing.T, line string) harness.Result {
	t.Helper()
	return in.coder(t, "sandbox exec -- '"+strings.ReplaceAll(line, "'", `'\''`)+"'")
}

// readmeCommands returns the lines of the README's first block, without their comments.
func readmeCommands(t *testing.T) (commands []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Root(), "README.md"))
	harness.Must(t, err)
	_, block, _ := strings.Cut(string(text), "```sh\n")
	block, _, _ = strings.Cut(block, "```")
	for line := range strings.Lines(block) {
		command, _, _ := strings.Cut(line, " # ")
		if command = strings.TrimSpace(command); command != "" {
			commands = append(commands, command)
		}
	}
	return commands
}

// followReadme types the README's commands, with makeUp for `make up`. It then starts the container again, and
// leaves it running with a sandbox.
func followReadme(t *testing.T, user account, makeUp string) install {
	t.Helper()
	user.load(t, harness.DebianImage(t), settings.DefaultImage)
	var output strings.Builder
	for _, command := range readmeCommands(t) {
		switch {
		case command == "make test":
		case command == "make up":
			user.sh(t, "cd /src; "+makeUp).Exits(0).Says("hermes is up")
		case strings.HasSuffix(command, " logs -f"):
			user.waitFor(t, strings.TrimSuffix(command, " -f")+" | grep 'cat f'")
		default:
			output.WriteString(user.sh(t, "cd /src; "+command).Exits(0).Stdout)
		}
	}
	if !strings.Contains(output.String(), "/workspace/app\nhi\n") {
		t.Fatalf("the shell's state did not carry over:\n%s", &output)
	}
	user.sh(t, "stat -c %U ~/.hermes ~/.hermes/profiles/coder/config.yaml | uniq").Prints(user.name)
	user.sh(t, "echo '# edited' >>~/.hermes/profiles/coder/config.yaml; cat ~/.hermes/profiles/coder/sandboxes/docker/default/workspace/app/f").Prints("hi")

	user.sh(t, "cd /src; "+makeUpLoaded).OK()
	in := inContainer(user)
	in.waitFor(t, in.command+" -p coder gateway status")
	in.exec(t, "cat /workspace/app/f").Prints("hi")
	return in
}

// firstCommands makes the README's profile, and works in its sandbox.
func (in install) firstCommands(t *testing.T) {
	t.Helper()
	in.load(t, harness.DebianImage(t), settings.DefaultImage)
	in.waitFor(t, in.command+" status")
	in.sh(t, in.command+" profile create coder").OK()
	in.coder(t, "gateway start").OK()
	in.exec(t, "mkdir app && cd app && echo hi >f").OK()
	in.exec(t, "pwd; cat f").Prints("/workspace/app\nhi")
}

// purges requires that a purge removes files that the sandbox gave to another user, and that the sandbox works afterwards.
func (in install) purges(t *testing.T) {
	t.Helper()
	in.exec(t, "cd /workspace; mkdir d; touch d/f; chown -R 5:5 d; chmod 700 d").OK()
	in.coder(t, "sandbox reset --purge").OK()
	in.exec(t, "touch /workspace/new; ls /workspace").Prints("new")
}

// writesAsTheUser requires that docker_run_as_host_user gives the user's own files, beneath the data folder.
func (in install) writesAsTheUser(t *testing.T, data string) {
	t.Helper()
	in.coder(t, "config set terminal.docker_run_as_host_user true").OK()
	in.exec(t, "touch /workspace/mine").OK()
	in.sh(t, "stat -c %U "+data+"/profiles/coder/sandboxes/docker/default/workspace/mine").Prints(in.name)
	in.coder(t, "config set terminal.docker_run_as_host_user false").OK()
}

// leavesNothing purges the sandbox and stops the container. The user must then be able to delete the data.
func (in install) leavesNothing(t *testing.T) {
	t.Helper()
	in.coder(t, "sandbox reset --purge").OK()
	in.sh(t, "cd /src; make down >&2; rm -r ~/.hermes; docker ps --all --quiet").Prints("")
}
