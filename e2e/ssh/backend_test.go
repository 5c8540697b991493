//go:build e2e

package ssh

import (
	"debug/elf"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/drivertest"
	"hermes-supervisor/internal/sandbox/backend/ssh"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	m := startMachine(t)
	drivertest.Run(t, drivertest.Subject{
		Kind: ssh.Kind(), Sandboxd: product(t, "sandboxd"), Terminal: m.terminal() + ", ssh_key: " + m.dir + "/key",
		Destroy: func(t *testing.T, service sandbox.Service, box sandbox.Sandbox) {
			var pid strings.Builder
			_, err := service.Exec(t.Context(), sandbox.Command{Line: "echo $PPID"}, sandbox.Streams{Stdout: &pid})
			check.Must(t, err)
			m.sh(t, "rm -r /home/kim/"+box.Name+"; kill -9 "+pid.String()).OK()
		},
	})
}

// profile is the backend in the test's own process, as in an install on a host.
type profile struct {
	*sandbox.Pool
	driver.Profile
	t *testing.T
}

func openProfile(t *testing.T, m *machine, sandboxd string) profile {
	volume := t.TempDir()
	p := profile{t: t, Profile: driver.Profile{Volume: volume, Name: "default", Home: volume}}
	harness.WriteFile(t, p.Home+"/config.yaml", "terminal: {backend: ssh, ssh_key: key, "+m.terminal()+"}\n")
	harness.WriteFile(t, p.Home+"/key", m.key(t))
	p.Pool = sandbox.NewPool(sandbox.Config{
		Settings: func() (settings.Settings, error) { return settings.Load(p.Home) },
		Backends: map[string]sandbox.Backend{"ssh": ssh.Kind().New(p.Profile, sandboxd)},
	})
	t.Cleanup(func() { check.Must(t, p.Close()) })
	return p
}

func (p profile) try(task, line string) (string, error) {
	var out strings.Builder
	_, err := p.Exec(p.t.Context(), sandbox.Command{Task: task, Line: line}, sandbox.Streams{Stdout: &out, Stderr: &out})
	return strings.TrimSpace(out.String()), err
}

func (p profile) sh(line string) string {
	p.t.Helper()
	out, err := p.try("", line)
	check.Must(p.t, err)
	return out
}

// failsInTime requires exit code 125 within the 10 s that are promised, with the cause.
func (p profile) failsInTime(cause string) {
	p.t.Helper()
	started := time.Now()
	_, err := p.try("", "touch ran")
	check.Contains(p.t, fmt.Sprint(err), "cannot reach kim@127.0.0.1", cause)
	check.Equal(p.t, sandbox.ExitCode(err), 125)
	if took := time.Since(started); took > 10*time.Second {
		p.t.Errorf("the failure took %v", took)
	}
}

func TestABadNetwork(t *testing.T) {
	t.Parallel()
	shared, sandboxd := startMachine(t), product(t, "sandboxd")
	for name, test := range map[string]func(*testing.T, *machine, profile){
		"a job outlives a dropped connection, and a command is not run again": func(t *testing.T, m *machine, p profile) {
			started, err := p.Exec(t.Context(), sandbox.Command{Line: "until test -e go; do sleep 0.05; done; exit 7", Background: true}, sandbox.Streams{})
			check.Must(t, err)
			_, err = p.Exec(t.Context(), sandbox.Command{Line: "echo once >>runs; echo now; sleep 600"}, sandbox.Streams{Stdout: onWrite(m.drop)})
			check.Equal(t, sandbox.CodeOf(err), sandbox.CodeLost)
			check.Equal(t, p.sh("touch go; cat runs"), "once")
			job, err := p.WaitJob(t.Context(), started.Job.ID)
			check.Must(t, err)
			check.Equal(t, *job.ExitCode, 7)
		},
		"a connection that has gone silent is replaced": func(t *testing.T, m *machine, p profile) {
			p.sh("export STATE=kept")
			m.silence()
			check.Equal(t, p.sh("echo $STATE >>runs; cat runs"), "kept")
		},
		"a machine that goes silent is an error until it is back": func(t *testing.T, m *machine, p profile) {
			p.sh("true")
			m.silence()
			m.change(func() { m.dead = true })
			p.failsInTime("not answering")
			m.change(func() { m.dead = false })
			check.Equal(t, p.sh("ls"), "")
		},
		"a machine that never answers": func(_ *testing.T, m *machine, p profile) {
			m.change(func() { m.dead = true })
			p.failsInTime("not answering")
		},
		"a slow link": func(t *testing.T, m *machine, p profile) {
			m.change(func() { m.delay = 150 * time.Millisecond })
			check.Equal(t, p.sh("echo first; export STATE=kept"), "first")
			m.change(func() { m.delay = 1200 * time.Millisecond })
			check.Equal(t, p.sh("echo $STATE"), "kept")
			m.change(func() { m.delay = 0 })
		},
		"a copy of sandboxd that is cut off is not used": func(t *testing.T, m *machine, p profile) {
			m.change(func() { m.cutAfter = 1 << 20 })
			p.failsInTime("was lost")
			check.Equal(t, p.sh("ls -A ../../.. | cut -d- -f1 | xargs"), ".sandboxd default")
		},
		"more tasks than sshd has sessions": func(t *testing.T, _ *machine, p profile) {
			var tasks errgroup.Group
			for i := range 12 {
				tasks.Go(func() error {
					_, err := p.try(fmt.Sprint("it's task $", i), "true")
					return err
				})
			}
			check.Must(t, tasks.Wait())
			list, err := p.List(t.Context(), false)
			check.Must(t, err)
			check.Equal(t, len(list), 12)
		},
		"a key and a list of hosts as they are pasted on Windows": func(t *testing.T, m *machine, p profile) {
			asPasted := func(text string) string {
				return "\ufeff" + strings.ReplaceAll(strings.TrimSpace(text), "\n", " \r\n  ")
			}
			harness.WriteFile(t, p.Home+"/key", asPasted(m.key(t)))
			// Of the machine's three keys, this is the last that would be asked for.
			hosts := asPasted(fmt.Sprintf("# Mine\n[127.0.0.1]:%d %s", m.port(), m.sh(t, "cat /etc/ssh/ssh_host_rsa_key.pub").OK()))
			harness.WriteFile(t, p.Home+"/.ssh/known_hosts", hosts)
			check.Equal(t, p.sh("whoami"), "kim")
			_, err := os.Stat(p.Volume + "/known_hosts")
			check.Equal(t, os.IsNotExist(err), true)
		},
		"what one task asks for is refused too": func(t *testing.T, _ *machine, p profile) {
			s, err := settings.Load(p.Home)
			check.Must(t, err)
			p.sh("true")
			for _, task := range []string{sandbox.DefaultTask, "new"} {
				for key, extras := range map[string]settings.Extras{"docker_network": {NoNetwork: true}, "docker_extra_args": {Flags: []string{"--read-only"}}} {
					check.Must(t, s.SaveExtras(task, extras))
					_, err := p.try(task, "true")
					check.Contains(t, fmt.Sprint(err), "terminal."+key, "no command is run")
					check.Equal(t, sandbox.ExitCode(err), 125)
				}
			}
		},
		"a key that is wrong": func(t *testing.T, m *machine, p profile) {
			for cause, key := range map[string]string{
				"authentication failed": m.sh(t, "cat /etc/ssh/ssh_host_ecdsa_key").OK(),
				"not a private key":     m.sh(t, "cat /shared/key.pub").OK(),
				"has a passphrase":      m.sh(t, "ssh-keygen -q -t ed25519 -a 1 -N secret -f /tmp/locked; cat /tmp/locked").OK(),
			} {
				harness.WriteFile(t, p.Home+"/key", key)
				p.failsInTime(cause)
			}
			check.Must(t, os.Remove(p.Home+"/key"))
			p.failsInTime("there is no key at")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := &machine{name: shared.name, dir: shared.dir, wire: startWire(t, shared.dir+"/sshd")}
			test(t, m, openProfile(t, m, sandboxd))
		})
	}
}

type onWrite func()

func (do onWrite) Write(p []byte) (int, error) {
	do()
	return len(p), nil
}

// The steps share a machine and an install, and each goes on from the last.
func TestTheImageWorksOnAnotherMachine(t *testing.T) {
	t.Parallel()
	m := startMachine(t)
	in := startInstall(t, m, "backend: ssh, "+m.terminal(), harness.Options{})

	in.run(t, "mkdir app && cd app && echo hi >f && whoami").Prints("kim")
	in.run(t, "cat app/f", "--workdir", "/workspace").Prints("hi")
	in.Hermes(t, "sandbox", "status").Exits(0).Says("running", "terminal.container_memory", "only boundary", "kim@127.0.0.1")
	in.Hermes(t, "doctor", "--sandbox").Exits(0).Says("SSH to Linux", "the engine answers at kim@127.0.0.1", "wrote and read a file")

	for key, value := range map[string]string{"docker_network": "false", "egress_allow": "[example.com]", "docker_extra_args": "[--read-only]"} {
		in.set(t, key, value)
		in.run(t, "touch ran").Exits(125).Says("terminal."+key, "no command is run")
		in.Hermes(t, "config", "unset", "terminal."+key).OK()
	}

	job := in.run(t, "sleep 600", "--background").OK()
	in.run(t, "true", "--task", "other").OK()
	m.restart(t)
	in.run(t, "cat f; ls").Exits(0).Says("hi\nf\n", "started again", job)
	in.Hermes(t, "sandbox", "reap", "--older-than", "0s").Exits(0).Says("other")
	m.sh(t, "cd /home/kim/.hermes-sandboxes/*/default; echo */*").Prints("default/home default/run default/workspace other/home other/workspace")

	m.sh(t, "rm /etc/ssh/ssh_host_*; ssh-keygen -A").OK()
	m.restart(t)
	in.run(t, "touch ran").Exits(125).Says("host key has changed", "line 1 of /opt/data/known_hosts")
	in.Hermes(t, "doctor").Exits(1).Says("host key has changed")
	in.Data.Write(t, "known_hosts", "")
	in.run(t, "ls").Prints("f")

	// A profile that has left the backend still finds its sandbox there, and its key stays out of an export.
	in.Hermes(t, "profile", "create", "coder").OK()
	in.Data.Write(t, "profiles/coder/config.yaml", "terminal: {backend: ssh, ssh_key: deploy, "+m.terminal()+"}\n")
	in.Data.Write(t, "profiles/coder/deploy", m.key(t))
	in.Hermes(t, "-p", "coder", "sandbox", "exec", "--background", "--", "sleep 601").OK()
	in.Sh(t, "hermes profile export coder -o - | tar -tz >/tmp/names; grep -q config.yaml /tmp/names && ! grep -e deploy -e machines /tmp/names").OK()
	const sleeping = `cat /proc/[0-9]*/cmdline | tr '\0' ' ' | grep 'sleep 60[1]'`
	m.sh(t, sleeping).OK()
	in.Hermes(t, "profile", "pause", "coder").Exits(0).Says("sleep 601")
	m.sh(t, sleeping).Exits(1)
	in.Hermes(t, "-p", "coder", "sandbox", "list").Exits(0).Says("sleeping")
	in.Hermes(t, "profile", "resume", "coder").OK()
	in.Hermes(t, "-p", "coder", "sandbox", "exec", "--", "sleep 601 >/dev/null 2>&1 &").Exits(0).Says("its profile was paused")
	in.Hermes(t, "-p", "coder", "sandbox", "exec", "--task", "second", "--", "true").OK()
	in.Data.Write(t, "profiles/coder/config.yaml", "terminal: {backend: local}\n")
	in.Sh(t, "export HERMES_ALLOW_LOCAL_BACKEND=1; hermes -p coder sandbox list | grep -q second && hermes -p coder sandbox reset --task second").OK()
	m.sh(t, "cd /home/kim/.hermes-sandboxes/*/coder; echo */run").Prints("default/run")
	in.Data.Write(t, "profiles/coder/config.yaml", "terminal: {backend: docker}\n")
	in.Hermes(t, "profile", "delete", "coder", "--purge", "--yes").OK()
	m.sh(t, sleeping).Exits(1)
	m.sh(t, "ls /home/kim/.hermes-sandboxes/*").Prints("default")

	// The machine only says that it is of the other kind, so the copy is caught before it is tried.
	other, want := "aarch64", elf.EM_AARCH64
	if runtime.GOARCH == "arm64" {
		other, want = "x86_64", elf.EM_X86_64
	}
	m.sh(t, `cd /usr/local/bin; printf '#!/bin/sh\necho Linux `+other+`' >uname; printf '#!/bin/sh\ncp "$2" /tmp/copied; exit 1' >chmod; /bin/chmod +x *`).OK()
	in.run(t, "true", "--task", "foreign").Exits(125).Says("cannot install sandboxd")
	m.sh(t, `cp /tmp/copied /shared; printf '#!/bin/sh\necho Darwin arm64' >/usr/local/bin/uname`).OK()
	copied, err := elf.Open(m.dir + "/copied")
	check.Must(t, err)
	defer copied.Close()
	check.Equal(t, copied.Machine, want)
	in.run(t, "true", "--task", "foreign").Exits(125).Says(`"Darwin arm64"`, "amd64 or arm64")
}

func TestAnIsolatedProfileHasOnlyRootsMachine(t *testing.T) {
	t.Parallel()
	m := startMachine(t)
	// Hermes Agent writes these keys whichever backend is chosen.
	in := startInstall(t, m, "singularity_image: 'docker://python', ssh_key: /keys/key, "+m.terminal(), harness.Options{
		Flags: harness.Isolated(), Files: map[string]string{"/keys/key": m.key(t)},
	})
	in.Hermes(t, "config", "get", "terminal.ssh_user").Exits(0).Says("kim")
	in.Data.Write(t, "config.yaml", "terminal: {backend: ssh, ssh_key: /keys/key, "+m.terminal()+"}\n")
	in.run(t, "whoami").Exits(125).Says("isolation does not let a profile set this")

	in.WriteConfig(t, "isolation: {profiles: {default: {terminal: {backend: ssh, ssh_key: /keys/key, "+m.terminal()+"}}}}\n")
	harness.Eventually(t, "the pins are in force", func() bool { return in.run(t, "whoami").Stdout == "kim\n" })
}
