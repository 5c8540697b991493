package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

const trialTimeout = time.Minute

// roundTrip has the default task's sandbox write a file in its workspace, and looks for that file
// on this side, where a backup or the next sandbox would. It leaves the shell's state alone.
func (e *examiner) roundTrip(ctx context.Context) string {
	p, boxes := e.Trial.Profile, e.Trial.Sandboxes
	reset := "run " + e.command("-p %s sandbox reset", p.Name) + ", which keeps the workspace"
	fail := func(f Finding) string {
		f.Profiles = []string{p.Name}
		e.add(f)
		return ""
	}
	token := rand.Text()
	name := ".hermes-doctor-" + token
	run := func(ctx context.Context, line string) (sandbox.Result, string, error) {
		var output head
		command := sandbox.Command{Line: line, Workdir: settings.Workspace, Stateless: true, Timeout: new(trialTimeout)}
		result, err := boxes.Exec(ctx, command, sandbox.Streams{Stdout: &output, Stderr: &output})
		return result, strings.TrimSpace(string(output)), err
	}
	result, output, err := run(ctx, fmt.Sprintf(`umask 022; echo %s > %s && read -r line < %[2]s && echo "$line"`, token, name))
	if sandbox.CodeOf(err) == sandbox.CodePaused {
		return fail(explained(Note, err, ""))
	} else if err != nil {
		return fail(explained(Broken, fmt.Errorf("a command cannot run: %w", err), reset))
	}
	defer run(context.WithoutCancel(ctx), "rm -f "+name) //nolint:errcheck // At worst a tiny file stays.
	if result.ExitCode != 0 || !strings.Contains(output, token) {
		return fail(Finding{
			Level: Broken, Message: fmt.Sprintf("a command cannot write in %s (exit code %d): %s", settings.Workspace, result.ExitCode, output),
			Fix: "check that the workspace has room and is not mounted :ro in terminal.docker_volumes; then " + reset,
		})
	}
	status, err := boxes.Status(ctx, sandbox.DefaultTask)
	if err != nil {
		return fail(explained(Broken, err, reset))
	}
	if !filepath.IsAbs(status.Workspace) {
		return fmt.Sprintf("a command of %s wrote and read a file in its workspace, which is %s", p.Name, status.Workspace)
	}
	text, err := safefile.Read(filepath.Join(status.Workspace, name))
	if errors.Is(err, fs.ErrPermission) {
		return fail(Finding{
			Level: Warning, Message: "the sandbox has closed " + status.Workspace + " to the service user, so only its own side was checked",
			Fix: "run " + e.command("-p %s sandbox exec -- chmod a+rx %s", p.Name, settings.Workspace),
		})
	}
	if strings.TrimSpace(string(text)) != token {
		return fail(Finding{
			Level: Broken, Message: "what the sandbox writes in " + settings.Workspace + " does not arrive in " + status.Workspace + ", so the engine sees another folder there",
			Fix: "save the sandbox's files with " + e.command("-p %s sandbox cp", p.Name) + "; remove any mount over that folder that was not made with -v; then " + reset,
		})
	}
	return fmt.Sprintf("a file that a command of %s wrote arrived in %s", p.Name, status.Workspace)
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	const most = 500
	*h = append(*h, data[:min(len(data), most-len(*h))]...)
	return len(data), nil
}
