package ssh

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/install"
	"hermes-supervisor/internal/sandbox/backend/lifecycle"
	"hermes-supervisor/internal/sandbox/backend/sshclient"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/shellquote"
	"hermes-supervisor/internal/text/truncate"
)

// topFolder, in the account's home, holds all that is kept there:
//
//	INSTALL/.sandboxd-BUILD-ARCH             the program
//	INSTALL/PROFILE/TASK/workspace and home  a task's files
//	INSTALL/PROFILE/TASK/run[-PROCESS]/      a sandbox: its record, and sandboxd's state
const topFolder = ".hermes-sandboxes"

const (
	// queryTimeout is for a machine that answers while its disk does not.
	queryTimeout = time.Minute
	// leftFor is how long a machine that the profile has left, and that was out of reach, is not asked again.
	leftFor = 10 * time.Minute
)

// stoppedBoot takes the place of the machine's boot in the record of a sandbox that was stopped on purpose.
const stoppedBoot = "stopped"

// machine is the lifecycle.Host for one account.
type machine struct {
	backend *Backend
	client  *sshclient.Client

	mu    sync.Mutex
	facts facts
}

// facts are what the last List learned of the machine.
type facts struct {
	install string // this install's folder
	// system is the output of `uname -sm`, and boot changes when the machine, or the container that it is, restarts.
	system, boot string
	hasProgram   bool
}

func (f facts) taskDir(profile, task string) string {
	return path.Join(f.install, naming.Clean(profile), naming.Clean(task))
}

func (f facts) runDir(box lifecycle.Box) string {
	if box.Process == "" {
		return f.taskDir(box.Profile, box.Task) + "/run"
	}
	return f.taskDir(box.Profile, box.Task) + "/run-" + naming.Clean(box.Process)
}

// filesDir holds a sandbox's workspace and home.
func (f facts) filesDir(box lifecycle.Box) string {
	if box.Persistent {
		return f.taskDir(box.Profile, box.Task)
	}
	return f.runDir(box)
}

func (m *machine) known() facts {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.facts
}

// script quotes each word for its place in format.
func script(format string, words ...string) string {
	var quoted []any
	for _, word := range words {
		quoted = append(quoted, shellquote.Word(word))
	}
	return fmt.Sprintf(format, quoted...)
}

func (m *machine) query(ctx context.Context, purpose, script string) (string, error) {
	limited, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	output, err := m.client.Run(limited, purpose, script, nil)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = sandbox.Errorf(sandbox.CodeNoEngine, "cannot %s on %s within %s; check the disk that holds the account's home", purpose, m.client.Target, queryTimeout)
	}
	return output, err
}

func (m *machine) Reach(ctx context.Context) error { return m.client.Ping(ctx) }

// RecentFailure spares a gateway from waiting again and again for a machine that is gone.
func (m *machine) RecentFailure() error { return m.client.Recall(leftFor) }

func (*machine) Shape(s settings.Settings) string { return strconv.FormatBool(s.Persistent) }

// listScript prints five lines of facts, and then a line for each sandbox. The twentieth field after the name
// in /proc/1/stat is when that process started.
const listScript = `cd || exit; pwd; system=$(uname -sm); echo "$system";
	boot= init= up=; { read -r boot </proc/sys/kernel/random/boot_id; read -r init </proc/1/stat; read -r up rest </proc/uptime; } 2>/dev/null;
	set -- ${init##*) }; echo "$boot ${20}"; echo "$up";
	if [ -x %s"${system##* }" ]; then echo yes; else echo no; fi;
	for run in %s/*/run*; do
		[ -f "$run/record" ] && { IFS= read -r boot; IFS= read -r record; } <"$run/record" && printf '%%s\t%%s\t%%s\n' "$run" "$boot" "$record";
	done; true`

func (m *machine) List(ctx context.Context, all bool) ([]lifecycle.Box, error) {
	id, err := install.Of(m.client.Volume).ID()
	if err != nil {
		return nil, err
	}
	own, profile := path.Join(topFolder, naming.Hash(id)), m.backend.profile.Name
	searched := shellquote.Word(path.Join(own, naming.Clean(profile)))
	if all {
		searched = topFolder + "/*/*"
	}
	prefix, err := m.backend.programs.prefix()
	if err != nil {
		return nil, err
	}
	output, err := m.query(ctx, "list the sandboxes", fmt.Sprintf(listScript, shellquote.Word(own+"/"+prefix), searched))
	if err != nil {
		return nil, err
	}
	f, boxes, ok := parseListing(output, own, time.Now())
	if !ok {
		return nil, sandbox.Errorf(sandbox.CodeFailed, "cannot list the sandboxes on %s: its sh answered %.200q", m.client.Target, output)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.facts = f
	return boxes, nil
}

// parseListing reads listScript's output, all of which a command on the machine may have written.
func parseListing(output, own string, now time.Time) (f facts, boxes []lifecycle.Box, ok bool) {
	const header, ticksPerSecond = 5, 100
	lines := strings.Split(output, "\n")
	if len(lines) < header || !path.IsAbs(lines[0]) {
		return f, nil, false
	}
	f = facts{install: path.Join(lines[0], own), system: truncate.OneLine(truncate.First(lines[1], 60)), boot: lines[2], hasProgram: lines[4] == "yes"}
	_, initStarted, _ := strings.Cut(f.boot, " ")
	ticks, _ := strconv.ParseFloat(initStarted, 64) // Where /proc hides these, they count as 0.
	uptime, _ := strconv.ParseFloat(lines[3], 64)
	booted := now.Add(-time.Duration(max(0, uptime-ticks/ticksPerSecond) * float64(time.Second)))
	for _, line := range lines[header:] {
		var box lifecycle.Box
		fields := strings.SplitN(line, "\t", 3)
		if len(fields) < 3 || json.Unmarshal([]byte(fields[2]), &box) != nil {
			continue
		}
		// A record counts only in the folder that it names, so it cannot lead anywhere else.
		installDir := path.Dir(path.Dir(path.Dir(fields[0])))
		if all := fields[0] + box.Task + box.Profile + box.ContainerID; truncate.OneLine(all) != all || (facts{install: installDir}).runDir(box) != fields[0] {
			continue
		}
		box.Name, box.Image, box.Foreign, box.State = fields[0], "", installDir != own, sandbox.StateRunning
		if fields[1] != f.boot {
			box.State, box.Stopped = lifecycle.StateExited, booted
		}
		box.Sleeping, box.Usage = fields[1] == stoppedBoot, nil
		boxes = append(boxes, box)
	}
	return f, boxes, true
}

// Start leaves it to the first attach to start sandboxd. Removing the lock tells that its processes are of another boot.
func (m *machine) Start(ctx context.Context, _ settings.Settings, box lifecycle.Box, report func(sandbox.Event)) (lifecycle.Box, error) {
	f := m.known()
	if err := m.backend.record(m.client.Target); err != nil {
		return box, fmt.Errorf("cannot record where the sandbox will be: %w", err)
	}
	if !f.hasProgram {
		report(sandbox.Event{Kind: sandbox.EventProgress, Message: "copying sandboxd to " + m.client.String()})
		if err := m.installProgram(ctx, false); err != nil {
			return box, err
		}
	}
	_, err := m.query(ctx, "make the sandbox's folders", script(`umask 077; run=%s files=%s;
		mkdir -p "$run" "$files/workspace" "$files/home" && rm -f "$run/state/lock" && `, f.runDir(box), f.filesDir(box))+saveScript(box, f.boot))
	return box, err
}

// saveScript writes a sandbox's record in $run.
func saveScript(box lifecycle.Box, boot string) string {
	record, _ := json.Marshal(box) // It is new, or was read from JSON.
	return script(`printf '%%s\n' %s %s >"$run/record.new" && mv -f "$run/record.new" "$run/record"`, boot, string(record))
}

// stopScript sets $run, and stops sandboxd there with any build of it. It sets $stopped if there was one to do that.
func (f facts) stopScript(box lifecycle.Box) string {
	return script(`run=%s stopped=;
		for program in %s*-"$(uname -m)"; do [ -x "$program" ] && "$program" stop "$run/state" && stopped=yes && break; done; `,
		f.runDir(box), f.install+"/"+programPrefix)
}

func (m *machine) Stop(ctx context.Context, box lifecycle.Box) error {
	if !m.known().hasProgram {
		if err := m.installProgram(ctx, false); err != nil {
			return err
		}
	}
	_, err := m.query(ctx, "stop the sandbox", m.known().stopScript(box)+`[ -n "$stopped" ] && umask 077 && `+saveScript(box, stoppedBoot))
	return err
}

func (m *machine) Attach(ctx context.Context, _ settings.Settings, box lifecycle.Box, reinstall bool) (io.ReadWriteCloser, string, error) {
	if reinstall || !m.known().hasProgram {
		if err := m.installProgram(ctx, reinstall); err != nil {
			return nil, "", err
		}
	}
	f := m.known()
	program, err := m.programPath(f)
	if err != nil {
		return nil, "", err
	}
	// The home is the task's own, because a restore removes files from it.
	stream, err := m.client.Start(ctx, script(`files=%s; mkdir -p "$files/workspace" "$files/home" || exit;
		unset SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION; export HOME="$files/home"; exec %s attach %s`, f.filesDir(box), program, f.runDir(box)+"/state"))
	if err != nil {
		return nil, "", err
	}
	return stream, f.filesDir(box) + settings.Workspace, nil
}

// removeFolder is a shell function that also removes what a command has made read-only.
const removeFolder = `remove() { rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1"; rm -rf "$1"; }; }; `

// Remove does without a program to stop sandboxd, which ends by itself soon after its folder has gone.
func (m *machine) Remove(ctx context.Context, box lifecycle.Box) error {
	_, err := m.client.Run(ctx, "remove the sandbox", removeFolder+m.known().stopScript(box)+`remove "$run"`, nil)
	return err
}

func (m *machine) HasFiles(ctx context.Context, _ settings.Settings, task string) (bool, error) {
	output, err := m.query(ctx, "look for the task", script(`[ ! -d %s ] || echo yes`, m.known().taskDir(m.backend.profile.Name, task)+settings.Workspace))
	return output != "", err
}

func (m *machine) Purge(ctx context.Context, _ settings.Settings, task string) error {
	dir := m.known().taskDir(m.backend.profile.Name, task)
	if task == "" {
		dir = path.Dir(dir)
	}
	_, err := m.client.Run(ctx, "remove the files", removeFolder+script(`remove %s`, dir), nil)
	return err
}
