//go:build e2e

// Package users tests which user each process runs as, and who owns the volume.
package users

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// whoami prints all that makes a process's identity. The shell's own status holds every id.
const whoami = `grep -E '^(Uid|Gid|Groups|CapPrm|CapEff):' /proc/$$/status | xargs; echo "$HOME $USER $LOGNAME"`

// probe makes each gateway, and the hermes command, a script that prints its identity.
func probe(o harness.Options) harness.Options {
	o.Files = map[string]string{"/probe": "#!/bin/sh\n" + whoami + "\n"}
	o.Config = `{app: /probe, gateway: {command: [sh, -c, "/probe >/opt/data/who.new; mv /opt/data/who.new /opt/data/who; exec sleep infinity"]}}`
	return o
}

// wantServiceUser requires the gateway, and `docker exec … hermes` as root, to be exactly this user.
func wantServiceUser(t *testing.T, c *harness.Container, uid, gid int, groups string) {
	t.Helper()
	want := fmt.Sprintf("Uid: %[1]d %[1]d %[1]d %[1]d Gid: %[2]d %[2]d %[2]d %[2]d Groups: %[3]s CapPrm: %[4]s CapEff: %[4]s\n/opt/data hermes hermes",
		uid, gid, groups, strings.Repeat("0", 16))
	harness.Eventually(t, "the gateway has run", func() bool { return c.Data.Exists("who") })
	if got := strings.TrimSpace(c.Data.Read(t, "who")); got != want {
		t.Errorf("the gateway is\n%s\nwant\n%s", got, want)
	}
	c.Hermes(t, "whoami").Prints(want)
}

func wantOwner(t *testing.T, data *harness.Data, uid int, names ...string) {
	t.Helper()
	for _, name := range names {
		if got, _ := data.Owner(t, name); got != uid {
			t.Errorf("%s belongs to %d, want %d", name, got, uid)
		}
	}
}

func TestAVolumeOfRootsIsGivenToTheServiceUser(t *testing.T) {
	t.Parallel()
	data, other := harness.BindData(t), harness.BindData(t)
	for _, name := range []string{"memories/MEMORY.md", "sessions/old/1.json", "notes.txt", "Photos/a.jpg", "sandboxes/docker/t/workspace/f"} {
		data.Write(t, name, "text")
	}
	other.Write(t, "theirs", "text")
	c := harness.Start(t, harness.Options{Data: data, Flags: []string{"-v", other.Dir + ":/opt/data/sessions/mounted"}})
	c.WaitState(t, "gateway-default", "running")
	wantOwner(t, data, 10000, ".", "memories/MEMORY.md", "sessions/old/1.json")

	t.Run("other files and other mounts keep their owner", func(t *testing.T) {
		wantOwner(t, data, 0, "notes.txt", "Photos", "Photos/a.jpg", "sandboxes/docker/t/workspace/f")
		wantOwner(t, other, 0, ".", "theirs")
	})

	t.Run("a profile made by root belongs to the service user", func(t *testing.T) {
		c.Hermes(t, "profile", "create", "x").OK()
		c.Hermes(t, "-p", "x", "gateway", "start").OK()
		c.Hermes(t, "-p", "x", "gateway", "stop").OK()
		c.Exec(t, "find", "/opt/data/profiles", "/opt/data/logs", "!", "-user", "10000").Prints("")
	})

	t.Run("the next boot repairs a file of root's and walks no tree", func(t *testing.T) {
		c.Sh(t, "cd /opt/data && umask 77 && rm -f .env profiles/x/.env && echo A=1 | tee .env profiles/x/.env sessions/old/2.json").OK()
		c.Restart(t)
		c.WaitState(t, "gateway-default", "running")
		wantOwner(t, data, 10000, ".env", "profiles/x/.env")
		wantOwner(t, data, 0, "sessions/old/2.json")
	})
}

func TestALinkOnTheVolumeChangesNoFileOfRoots(t *testing.T) {
	t.Parallel()
	outside := harness.BindData(t)
	outside.Write(t, "file", "root's\n")
	c := harness.Start(t, harness.Options{
		Flags:  []string{"-v", outside.Dir + ":/outside"},
		Config: `gateway: {command: [sh, -c, "echo started; exec sleep infinity"]}`,
	})
	harness.Eventually(t, "the gateway has logged", func() bool { return c.Data.Exists("logs/gateways/default/current") })
	const plant = `cd /opt/data && mkdir -p profiles && ln -sfn /outside profiles/linked && ln -sfn /outside cron &&
		for f in logs/gateways/default/current logs/supervisor/current logs/container-boot.log gateway_state.json \
			.gateway-intent .gateway-planned-stop.json .gateway-state.lock .supervisor.lock gateway.pid .env; do
			ln -sf /outside/file $f || exit
		done`
	c.ExecWith(t, []string{"-u", "hermes"}, "sh", "-c", plant).OK()
	// These commands may succeed or fail: only the file matters.
	c.Hermes(t, "gateway", "restart")
	c.Hermes(t, "-p", "linked", "gateway", "start")
	c.Stop(t)
	c.Start(t)
	c.Hermes(t, "gateway", "restart")
	c.Stop(t)

	entries, err := os.ReadDir(outside.Dir)
	harness.Must(t, err)
	if text := outside.Read(t, "file"); text != "root's\n" || len(entries) != 1 {
		t.Errorf("root's folder holds %v, and its file %q", entries, text)
	}
	wantOwner(t, outside, 0, ".", "file")
}

func TestTheServiceUsersIDs(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		options       harness.Options
		owner         int
		uid, gid      int
		groups, shown string
	}{
		"a volume's owner stays its owner": {owner: 1000, uid: 1000, gid: 1000, groups: "1000", shown: "1000 hermes"},
		"ids that the image uses, and an added group": {
			options: harness.Options{Env: []string{"HERMES_UID=33", "HERMES_GID=20", "PUID=7"}, Flags: []string{"--group-add", "44"}},
			owner:   1000, uid: 33, gid: 20, groups: "20 44", shown: "33 www-data",
		},
		"PUID and PGID on a read-only root": {
			options: harness.Options{Env: []string{"PUID=99", "PGID=100"}, Flags: []string{"--read-only"}},
			uid:     99, gid: 100, groups: "100", shown: "10000 hermes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := probe(test.options)
			o.Data = harness.BindData(t)
			harness.Must(t, os.Chown(o.Data.Dir, test.owner, test.owner))
			o.Data.Write(t, "sessions/old/1.json", "{}")
			c := harness.Start(t, o)
			wantServiceUser(t, c, test.uid, test.gid, test.groups)
			wantOwner(t, c.Data, test.uid, ".", "sessions/old/1.json", "logs")
			c.ExecWith(t, []string{"-u", "hermes"}, "sh", "-c", "echo $(id -u) $(id -un)").Prints(test.shown)
		})
	}
}

func TestUIDZeroIsRefused(t *testing.T) {
	t.Parallel()
	data := harness.BindData(t)
	harness.Run(t, harness.Options{Data: data, Env: []string{"PUID=0"}}).Exits(78).Says("PUID=0", "1 to 65534")
	if entries, _ := os.ReadDir(data.Dir); len(entries) > 0 {
		t.Errorf("the volume holds %v", entries)
	}
}

func TestWhereChownIsRefused(t *testing.T) {
	t.Parallel()
	o := harness.Options{Data: harness.BindData(t), Flags: []string{"--cap-drop", "CHOWN"}}
	harness.Run(t, o).Exits(78).Says("cannot write the data folder /opt/data", "--cap-add CHOWN", "chown 10000:10000")

	harness.Must(t, os.Chmod(o.Data.Dir, 0o777))
	c := harness.Start(t, o)
	c.WaitState(t, "gateway-default", "running")
	c.WaitLog(t, "cannot give /opt/data to hermes")
}

func TestAnUnwritableVolumeNamesTheFix(t *testing.T) {
	t.Parallel()
	harness.Run(t, harness.Options{NoData: true, Flags: []string{"-v", t.TempDir() + ":/opt/data:ro"}}).Exits(78).Says("read-only", ":ro")
	harness.Run(t, harness.Options{Flags: []string{"--user", "1234:1234"}}).Exits(78).Says("chown 1234:1234")
}

func TestTheDockerSocketsGroupIsJoined(t *testing.T) {
	t.Parallel()
	for name, gid := range map[string]int{"root's": 0, "one with a name": 44, "one with none": 999} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			socket := relayToEngine(t, gid)
			c := harness.Start(t, harness.Options{Docker: true, Socket: socket})
			c.WaitState(t, "gateway-default", "running")
			c.Hermes(t, "sandbox", "exec", "--", "echo through the gateway").Prints("through the gateway")
			c.Hermes(t, "gateway", "stop").OK()
			c.Hermes(t, "sandbox", "exec", "--", "echo by itself").Prints("by itself")
			c.Exec(t, "stat", "-c", "%a %u %g", harness.EngineSocket).Prints(fmt.Sprint("660 0 ", gid))
			groups := c.ExecWith(t, []string{"-u", "hermes"}, "id", "-G").OK()
			if !slices.Contains(strings.Fields(groups), fmt.Sprint(gid)) {
				t.Errorf("docker exec -u hermes has the groups %s", groups)
			}
		})
	}
}

// relayToEngine returns a socket of this group, so that the engine's own need not be changed.
func relayToEngine(t *testing.T, gid int) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "relay") // The path of t.TempDir is too long for a socket.
	harness.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	path := filepath.Join(dir, "docker.sock")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	harness.Must(t, os.Chown(path, 0, gid))
	harness.Must(t, os.Chmod(path, fs.FileMode(0o660)))
	go func() {
		for {
			client, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			go relay(client)
		}
	}()
	return path
}

func relay(client *net.UnixConn) {
	defer client.Close()
	engine, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: harness.EngineSocket})
	if err != nil {
		return
	}
	defer engine.Close()
	go func() {
		_, _ = io.Copy(engine, client)
		_ = engine.CloseWrite()
	}()
	_, _ = io.Copy(client, engine)
}

func TestAProfileThatRootMakesWhileRunningIsNamedWithItsChown(t *testing.T) {
	t.Parallel()
	const chown = "chown -R 10000:10000 /opt/data/profiles/late"
	c := harness.Start(t, harness.Options{})
	c.WaitState(t, "gateway-default", "running")
	c.Sh(t, "mkdir -p /opt/data/profiles/late").OK()
	c.WaitLog(t, chown)
	c.Hermes(t, "-p", "late", "gateway", "start").Exits(1).Says(chown)
	c.Sh(t, chown).OK()
	c.Hermes(t, "-p", "late", "gateway", "restart").OK()
}
