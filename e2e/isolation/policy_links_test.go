//go:build e2e

package isolation

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/secondengine"
)

const coderTasks = coderHome + "sandboxes/docker/"

func (c policed) checkOtherIsWhole(t *testing.T) {
	t.Helper()
	entries, _ := os.ReadDir(c.Data.Path("profiles/other/skills"))
	if len(entries) != 1 || c.Data.Read(t, "profiles/other/skills/notes") != othersSecret || c.Data.Read(t, "profiles/other/.env") != "TOKEN="+othersSecret+"\n" {
		t.Errorf("the other profile was changed: its skills are %v", entries)
	}
}

func withoutSecret(t *testing.T, r harness.Result) harness.Result {
	t.Helper()
	if strings.Contains(r.Stdout+r.Stderr, othersSecret) {
		t.Errorf("the other profile's secret came out: %v", r)
	}
	return r
}

func TestNoLinkLeadsOutOfAProfile(t *testing.T) {
	t.Parallel()
	c := startPoliced(t, harness.Options{Config: "isolation: {enabled: true, mounts: [/opt/data/profiles/coder/share]}\n"})
	const leaves, sealed = "leads out of the profile", "isolation mounts nothing through a link"
	c.Data.Write(t, coderHome+"sandboxes/docker/linked/.seeded", "")

	for _, name := range []string{".env", "config.yaml"} {
		t.Run(name, func(t *testing.T) {
			c.set(t, "docker_forward_env: [TOKEN]")
			c.link(t, name, "../other/.env")
			withoutSecret(t, c.run(t, "default", "echo $TOKEN")).Exits(125).Says(leaves)
			edit := c.coder(t, "config", "set", "terminal.timeout", "5")
			if name == ".env" {
				edit = c.ExecInput(t, strings.NewReader("new"), "hermes", "-p", "coder", "secret", "set", "TOKEN")
			}
			for _, result := range []harness.Result{edit, c.coder(t, "config", "get"), c.Hermes(t, "profile", "export", "coder", "--with-secrets", "-o", "/tmp/coder.tar.gz")} {
				withoutSecret(t, result).Says(leaves)
			}
		})
	}
	for name, link := range map[string]struct{ target, terminal, says string }{
		"token.json":                        {"../other/.env", "credential_files: [token.json]", sealed},
		"share":                             {"../other/skills", "docker_volumes: ['./share:/share']", sealed},
		"project":                           {"../other/skills", "docker_mount_cwd_to_workspace: true, cwd: /opt/data/profiles/coder/project", sealed},
		"sandboxes/docker/linked/workspace": {"/opt/data/profiles/other/skills", "", sealed},
		"sandboxes/extras":                  {"../../other/skills", "", leaves},
		"sandboxes":                         {"../other/skills", "", leaves},
	} {
		t.Run(name, func(t *testing.T) {
			c.set(t, link.terminal)
			c.link(t, name, link.target)
			withoutSecret(t, c.run(t, "linked", "cat /workspace/notes /share/notes ~/.hermes/token.json")).Exits(125).Says(link.says)
			c.coder(t, "sandbox", "reset", "--task", "notes", "--purge")
		})
	}
	t.Run("skills, and what the server writes", func(t *testing.T) {
		c.set(t, "container_persistent: false")
		for _, name := range []string{"skills", ".sandbox-server"} {
			c.link(t, name, "../other/skills")
		}
		c.coder(t, "gateway", "restart").OK() // It drops what it does not know from its folder of jobs.
		c.run(t, "default", "test ! -e ~/.hermes/skills/notes").Says("skills/ is not in the sandbox").OK()
		c.coder(t, "sandbox", "exec", "--background", "--", "true").OK()
		c.coder(t, "sandbox", "cp", ":/etc/hostname", "/opt/data/profiles/coder/skills/notes").Says(leaves)
		withoutSecret(t, c.coder(t, "sandbox", "cp", "/opt/data/profiles/coder/skills/notes", ":/tmp/x")).Says(leaves)
	})
	c.checkOtherIsWhole(t)
}

// startTap passes calls on to the engine. The function that was stored last runs once, just before the engine hears
// of the next start of a container.
type startTap struct {
	socket string
	before atomic.Pointer[func()]
}

func newStartTap(t *testing.T) *startTap {
	t.Helper()
	tap := &startTap{socket: filepath.Join(secondengine.ShortTempDir(t), "tap.sock")}
	listener, err := net.Listen("unix", tap.socket)
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	harness.Must(t, os.Chown(tap.socket, 0, 4243))
	harness.Must(t, os.Chmod(tap.socket, 0o660))
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go tap.relay(client)
		}
	}()
	return tap
}

func (tap *startTap) relay(client net.Conn) {
	defer client.Close()
	engine, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: harness.EngineSocket})
	if err != nil {
		return
	}
	defer engine.Close()
	go func() {
		_, _ = io.Copy(engine, io.TeeReader(client, tap))
		_ = engine.CloseWrite()
	}()
	_, _ = io.Copy(client, engine)
}

func (tap *startTap) Write(request []byte) (int, error) {
	line, _, _ := bytes.Cut(request, []byte("\r\n"))
	if bytes.Contains(line, []byte("/containers/")) && bytes.HasSuffix(line, []byte("/start HTTP/1.1")) {
		if before := tap.before.Swap(nil); before != nil {
			(*before)()
		}
	}
	return len(request), nil
}

func TestASwapBetweenTheCheckAndTheStart(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	tap := newStartTap(t)
	listed := t.TempDir()
	c := startPoliced(t, harness.Options{Socket: tap.socket, Config: fmt.Sprintf("isolation: {enabled: true, mounts: ['%s:ro']}\n", listed)})
	swap := func(t *testing.T, name, target string) {
		t.Helper()
		tap.before.Store(new(func() { c.link(t, name, c.Data.Path(target)) }))
	}
	c.Data.Write(t, coderHome+"sandboxd", "#!/bin/sh\ntouch /workspace/ran\n")
	harness.Must(t, os.Chmod(c.Data.Path(coderHome+"sandboxd"), 0o755))
	c.set(t, fmt.Sprintf("credential_files: [sandboxd], docker_volumes: ['%s:/new/state:ro']", listed))

	for name, target := range map[string]string{"sandboxes/docker/default/workspace": "skills", "sandboxd": ".env", "skills": "skills"} {
		t.Run(name, func(t *testing.T) {
			swap(t, name, "profiles/other/"+target)
			withoutSecret(t, c.run(t, "default", "touch ran; cat notes ~/.hermes/sandboxd ~/.hermes/skills/notes")).Exits(125).Says("is not what was checked")
			if left := c.sandboxOf(t, "default"); left.State == "running" {
				t.Errorf("the container runs: %v", left)
			}
		})
	}
	t.Run("at a restart", func(t *testing.T) {
		c.run(t, "default", "true").OK()
		harness.Docker(t, "kill", c.sandboxOf(t, "default").ID).OK()
		swap(t, "sandboxes/docker/default/workspace", "profiles/other/skills")
		withoutSecret(t, c.run(t, "default", "touch ran; cat notes")).Exits(125).Says("is not what was checked")
	})
	t.Run("the socket folder", func(t *testing.T) {
		c.run(t, "default", "true").OK()
		harness.Docker(t, "kill", c.sandboxOf(t, "default").ID).OK()
		swap(t, "../../.sandbox-sockets/coder"+c.inspect(t, "default", "{{.Name}}").OK(), "profiles/other/skills")
		withoutSecret(t, c.run(t, "default", "touch ran; cat /.hermes-server/notes")).Exits(125).Says("is not what was checked")
	})
	t.Run("a link in the task's home puts no file over sandboxd", func(t *testing.T) {
		c.Data.Write(t, coderTasks+"covered/home/file", "")
		c.link(t, "sandboxes/docker/covered/home/.hermes", "/.hermes")
		if result := c.run(t, "covered", "true"); result.Code == 0 || c.Data.Exists(coderTasks+"covered/workspace/ran") {
			t.Errorf("the sandbox ran: %v", result)
		}
	})
	t.Run("nor does one in a stopped container", func(t *testing.T) {
		c.run(t, "default", "mv /new /old && ln -s /.hermes /new").OK()
		harness.Docker(t, "kill", c.sandboxOf(t, "default").ID).OK()
		c.run(t, "default", "test ! -e /old").Says("/new/state is a link").OK()
	})
	t.Run("under the helper that removes root's files", func(t *testing.T) {
		c.run(t, "default", "mkdir -m 700 private && echo work > private/file").OK()
		c.Sh(t, "hermes profile export coder -o - | tar -xzO coder/sandboxes/docker/default/workspace/private/file").Prints("work")
		harness.Must(t, os.Chown(c.Data.Path("profiles/other/skills/notes"), 0, 0))
		t.Run("swapped", func(t *testing.T) {
			swap(t, "sandboxes/docker/default", "profiles/other/skills")
			c.coder(t, "sandbox", "reset", "--purge").Says("swapped")
			if uid, _ := c.Data.Owner(t, "profiles/other/skills/notes"); uid != 0 {
				t.Error("the helper gave away another folder's file")
			}
		})
		c.coder(t, "sandbox", "reset", "--purge").OK()
		if c.Data.Exists(coderTasks + "default") {
			t.Error("the task's folders are still there")
		}
	})
	c.checkOtherIsWhole(t)
}

func TestImagesUnderIsolation(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	c := startPoliced(t, harness.Options{Config: "isolation: {enabled: true}\n"})
	use := func(lines string) {
		t.Helper()
		c.set(t, fmt.Sprintf("docker_image: %q", harness.Build(t, "FROM "+c.SandboxImage+"\n"+lines+"\n", nil)))
	}
	for lines, why := range map[string]string{
		`ENTRYPOINT ["/init"]`:                        "own /init",
		"RUN ln -s /.hermes /workspace":               "/workspace is a link",
		"VOLUME /root/.hermes/skills":                 "would be mounted inside /root",
		"LABEL hermes-install=x hermes-profile=other": "another profile's sandbox",
	} {
		use(lines)
		c.run(t, "default", "true").Exits(125).Says("terminal.docker_image", why)
	}
	use("RUN mkdir -p /workspace/app && echo seeded > /workspace/app/file && chown -R nobody /workspace\nUSER nobody")
	c.Data.Write(t, coderHome+"skills/skill", "skill")
	c.run(t, "seeded", "stat -c %U app/file; cat app/file /root/.hermes/skills/skill").Prints("nobody\nseeded\nskill")
}

func TestCheckpointsUnderIsolation(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	c := startPoliced(t, harness.Options{Config: "isolation: {enabled: true}\n"})
	c.Data.Write(t, coderHome+"skills/skill", "skill")
	c.run(t, "default", "touch /installed work").OK()
	c.coder(t, "sandbox", "checkpoint", "create", "saved").OK()
	t.Cleanup(func() { c.Hermes(t, "profile", "delete", "coder", "--purge", "--yes").OK() }) // The image goes with it.
	c.run(t, "default", "rm /installed work").OK()
	c.coder(t, "sandbox", "checkpoint", "restore", "saved").OK()

	c.Data.Write(t, "profiles/other/config.yaml", "terminal: {docker_image: '"+c.inspect(t, "default", "{{.Config.Image}}").OK()+"'}\n")
	c.Hermes(t, "-p", "other", "sandbox", "exec", "--", "true").Exits(125).Says("terminal.docker_image", "a checkpoint's")

	c.setPolicy(t, fmt.Sprintf("images: [%q]", c.SandboxImage))
	c.run(t, "default", "cat /installed work ~/.hermes/skills/skill").Prints("skill")

	// A sandboxd that was removed is put back, in the same container.
	c.run(t, "default", "rm /.hermes/sandboxd").OK()
	c.coder(t, "gateway", "restart").OK()
	c.run(t, "default", "test -e /installed").OK()
}
