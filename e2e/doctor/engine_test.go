//go:build e2e

package doctor

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/secondengine"
	"hermes-supervisor/internal/admin/doctor"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

// questions counts the requests for the engine's description.
type questions struct{ atomic.Int64 }

func (q *questions) Write(request []byte) (int, error) {
	q.Add(int64(strings.Count(string(request), "/info HTTP/")))
	return len(request), nil
}

// relay returns a socket of the test's own that leads to the engine, so that its mode can be changed.
// While hung is set, it takes requests and answers none.
func relay(t *testing.T, hung *atomic.Bool, asked *questions) string {
	path := filepath.Join(secondengine.ShortTempDir(t), "docker.sock")
	listener, err := net.Listen("unix", path)
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	harness.Must(t, os.Chmod(path, 0o660))
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				if hung.Load() {
					_, _ = io.Copy(io.Discard, client) // Until the client gives up.
					return
				}
				engine, err := net.Dial("unix", harness.EngineSocket)
				if err != nil {
					return
				}
				go func() {
					_, _ = io.Copy(engine, io.TeeReader(client, asked)) // Either side ends a connection by closing it.
					engine.Close()
				}()
				_, _ = io.Copy(client, engine)
			}()
		}
	}()
	return path
}

func TestFaultsOfTheEngineAndTheSandboxes(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	var hung atomic.Bool
	var asked questions
	socket := relay(t, &hung, &asked)
	c := start(t, harness.Options{Docker: true, Socket: socket, Env: []string{"TERMINAL_DOCKER_NETWORK=false"}})
	c.Hermes(t, "profile", "create", "coder").OK()
	container := func(t *testing.T, profile, task string) string {
		c.Hermes(t, "-p", profile, "sandbox", "exec", "--task", task, "--", "true").OK()
		return harness.JSON[sandbox.Status](c.Hermes(t, "-p", profile, "sandbox", "status", "--task", task, "--json")).ContainerID
	}

	t.Run("a socket that the service user may not use", func(t *testing.T) {
		harness.Must(t, os.Chmod(socket, 0o600))
		f := c.names(t, "docker", doctor.Broken, "no permission for uid 10000")
		same(t, "the profiles", strings.Join(f.Profiles, " "), "default coder")
		check.Contains(t, f.Fix, "writable by its group")
		harness.Must(t, os.Chmod(socket, 0o660))
		c.clears(t, "docker")
	})
	t.Run("an engine that hangs", func(t *testing.T) {
		hung.Store(true)
		f := has(t, c.examine(t), "docker", doctor.Broken, "not answering")
		same(t, "the profiles", strings.Join(f.Profiles, " "), "default coder")
		check.Contains(t, f.Fix, "restart it")
		hung.Store(false)
		c.clears(t, "docker")
	})
	t.Run("the engine is asked once for all profiles", func(t *testing.T) {
		before := asked.Load()
		c.examine(t)
		same(t, "questions", asked.Load()-before, 1)
	})
	t.Run("a limit that the engine lacks", func(t *testing.T) {
		if _, able := find(c.examine(t), "limits", doctor.OK, ""); able {
			t.Skip("this engine's storage has quotas")
		}
		c.Hermes(t, "-p", "coder", "config", "set", "terminal.container_disk", "100").OK()
		r := c.examine(t)
		same(t, "who asked", strings.Join(has(t, r, "limits", doctor.Warning, "container_disk").Profiles, " "), "coder")
		has(t, r, "limits", doctor.Note, "container_disk")
		for _, f := range r.Findings {
			if f.Check == "limits" {
				for _, profile := range f.Profiles {
					c.Sh(t, strings.Replace(command(t, f, "config set"), "PROFILE", profile, 1)).OK()
				}
			}
		}
		c.clears(t, "limits")
	})
	t.Run("the round trip", func(t *testing.T) {
		const workspace = "sandboxes/docker/default/workspace"
		c.Data.Write(t, "config.yaml", "terminal: {docker_extra_args: [--network, "+harness.Name()+"]}")
		has(t, c.examine(t, "--sandbox"), "sandbox", doctor.Broken, "a command cannot run")
		c.Data.Write(t, "config.yaml", "")
		has(t, c.examine(t), "settings", doctor.Broken, "half written")
		c.Data.Write(t, "config.yaml", "terminal:")
		has(t, c.examine(t, "--sandbox"), "sandbox", doctor.OK, workspace)
		c.Sh(t, "ls -A /opt/data/"+workspace).Prints("")

		c.Hermes(t, "sandbox", "exec", "--", "chown 0 /workspace; chmod 700 /workspace").OK()
		c.follow(t, has(t, c.examine(t, "--sandbox"), "sandbox", doctor.Warning, "has closed"), "chmod")

		// The engine knows nothing of a mount that is made inside the container.
		inside := func(argv ...string) {
			harness.Command(t, nil, "nsenter", append([]string{"--mount", "--target", c.Inspect(t, "{{.State.Pid}}")}, argv...)...).OK()
		}
		inside("mount", "-t", "tmpfs", "tmpfs", "/opt/data/"+workspace)
		f := has(t, c.examine(t, "--sandbox"), "sandbox", doctor.Broken, "does not arrive in /opt/data/"+workspace)
		inside("umount", "/opt/data/"+workspace)
		c.follow(t, f, "sandbox reset")
		has(t, c.examine(t, "--sandbox"), "sandbox", doctor.OK, workspace)
	})
	t.Run("leftovers", func(t *testing.T) {
		c.Data.Write(t, "profiles/coder/config.yaml", "terminal: {docker_persist_across_processes: false}")
		killed := c.Spawn(t, "sh", "-c", `echo $$ > /tmp/pid; exec hermes -p coder sandbox exec -- 'echo begun; sleep 1000'`)
		killed.Expect("begun")
		c.Sh(t, "kill -KILL $(cat /tmp/pid)").OK()
		c.names(t, "leftovers", doctor.Warning, "1 sandbox is abandoned")

		c.Hermes(t, "profile", "create", "gone").OK()
		orphan := container(t, "gone", "default")
		harness.Must(t, os.Rename(c.Data.Path("profiles/gone"), c.Data.Path("moved")))
		foreign := harness.Docker(t, "create", "--pull", "never", "--name", "0-"+harness.Name(), "--label", harness.Label, "--label", "hermes-agent=1", c.SandboxImage, "true").OK()
		t.Cleanup(func() { harness.Docker(t, "rm", foreign) })

		r := c.examine(t, "--fix")
		same(t, "repaired", strings.Join(r.Repaired, "\n"), "removed 1 abandoned sandbox of coder")
		same(t, "the fix", command(t, has(t, r, "leftovers", doctor.Warning, "the profile gone is gone"), "docker rm"), "docker rm -f "+orphan[:12])
		c.Sh(t, command(t, has(t, r, "leftovers", doctor.Note, "not this install's"), "list --all")).Says(foreign[:12])

		harness.Docker(t, "kill", orphan).OK()
		harness.Docker(t, "wait", orphan).OK()
		r = c.examine(t, "--fix")
		check.Contains(t, strings.Join(r.Repaired, "\n"), "the profile gone had left")
		_, left := find(r, "leftovers", doctor.Warning, "")
		same(t, "any left", left, false)
		same(t, "this install's sandboxes", len(c.Sandboxes(t)), 1)
		harness.Docker(t, "inspect", foreign).OK()

		c.Hermes(t, "profile", "create", "lost").OK()
		orphan = container(t, "lost", "default")
		harness.Must(t, os.Rename(c.Data.Path("profiles/lost"), c.Data.Path("lost")))
		c.Hermes(t, "sandbox", "remove-all", "--dry-run").Says(orphan[:12])
		same(t, "removed", len(harness.JSON[[]sandbox.Sandbox](c.Hermes(t, "sandbox", "remove-all", "--json"))), 2)
		same(t, "this install's sandboxes", len(c.Sandboxes(t)), 0)
		harness.Docker(t, "inspect", foreign).OK()
	})
}
