//go:build e2e

package engine

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestImagesOfEveryKindRunCommands(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	from := "FROM " + harness.BusyboxImage(t) + "\n"
	const app = "RUN mkdir -p /etc /root && chmod 700 /root && echo app:x:1500:1500::/home/app:/bin/sh >> /etc/passwd\nUSER app\n"
	for name, c := range map[string]struct{ dockerfile, setting, line, want string }{
		"only busybox":       {"", "", "command -v bash || echo sh", "sh"},
		"another entrypoint": {"ENTRYPOINT [\"false\"]\nHEALTHCHECK CMD false\nVOLUME /data", "", "touch /data/f && echo ran", "ran"},
		"/init": {"COPY init /init\nENTRYPOINT [\"/init\"]", "",
			"until test -e /run/booted; do sleep 0.05; done; cat /run/booted", "1"},
		"a user by name":            {app, "", "touch f && id -u", "1500"},
		"a user by name, in memory": {app, "container_persistent: false", "touch f ~/f && id -u", "1500"},
		"a user by number":          {"USER 1600", "", "touch f ~/f && id -u", "1600"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			image := harness.Build(t, from+c.dockerfile, map[string]string{
				"init": "#!/bin/sh\necho '#!/bin/sh' > /run/stage2 && chmod +x /run/stage2 && /run/stage2 && echo $$ > /run/booted\nexec \"$@\"\n",
			})
			in := start(t, harness.Options{NoSandboxImage: true, Command: withoutGateway}, "docker_image: "+image, c.setting)
			in.run(t, c.line).Prints(c.want)
			box := inspect(t, in.id(t))
			same(t, "health check", box.State.Health, nil)
			for _, m := range box.Mounts {
				same(t, "the volume at "+m.Destination, m.Name, "")
			}
		})
	}
}

func TestAnInitThatFailsIsQuoted(t *testing.T) {
	t.Parallel()
	image := harness.Build(t, "FROM "+harness.BusyboxImage(t)+"\nCOPY init /init\nENTRYPOINT [\"/init\"]",
		map[string]string{"init": "#!/bin/sh\necho cannot boot >&2\nexit 7\n"})
	in := start(t, harness.Options{NoSandboxImage: true}, "docker_image: "+image)
	in.run(t, "true").Exits(125).Says("cannot boot", "code 7")
	same(t, "containers", len(in.Sandboxes(t)), 0)
}

func TestOnlyTheDefaultImageHasAStandIn(t *testing.T) {
	t.Parallel()
	p := startProxy(t)
	p.Answer.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, "/images/create") && refuse(w, http.StatusInternalServerError, "no route to the registry") ||
			strings.Contains(r.URL.Path, "/images/nikolaik/") && refuse(w, http.StatusNotFound, "no such image")
	}))
	in := start(t, harness.Options{Socket: p.Socket, NoSandboxImage: true}, "docker_image: registry.invalid/named:1")
	in.run(t, "true").Exits(125).Says("terminal.docker_image", "registry.invalid/named:1", "no route to the registry")

	in.set(t)
	in.run(t, "ls /opt/hermes/bin/hermes; ls /run/hermes /opt/data 2>/dev/null").Says("could not be pulled", "own image")
	in.run(t, "test -e /run/hermes || echo no supervisor").Prints("no supervisor")
	contains(t, in.notices(t), "own image")
	for _, m := range inspect(t, in.id(t)).Mounts {
		same(t, "the volume at "+m.Destination, m.Name, "")
	}
}

func TestAPrivateImageIsPulledWithTheUsersLogin(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	address := startRegistry(t)
	login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, address, base64.StdEncoding.EncodeToString([]byte("tester:"+registryPassword)))
	image, dockerConfig := address+"/private:1", t.TempDir()
	harness.WriteFile(t, filepath.Join(dockerConfig, "config.json"), login)
	harness.Docker(t, "tag", harness.BusyboxImage(t), image).OK()
	t.Cleanup(func() { harness.Docker(t, "rmi", "--no-prune", image) })
	harness.Docker(t, "--config", dockerConfig, "push", image).OK()
	harness.Docker(t, "rmi", "--no-prune", image).OK()

	in := start(t, harness.Options{NoSandboxImage: true}, "docker_image: "+image)
	in.run(t, "true").Exits(125).Says(image, "without a login", "hermes registry login "+address)
	same(t, "containers", len(in.Sandboxes(t)), 0)
	in.Data.Write(t, ".docker/config.json", "\ufeff"+login)
	in.run(t, "echo ran").Says("pulling " + image).Prints("ran")

	hermes := func(line string) harness.Result { return in.Exec(t, "sh", "-c", line) }
	hermes("hermes sandbox reset && rm -r /opt/data/.docker && mkdir -m 700 /opt/data/.docker").OK()
	harness.Docker(t, "rmi", "--no-prune", image).OK()
	in.run(t, "true").Exits(125).Says("may not read /opt/data/.docker/config.json")
	hermes("rmdir /opt/data/.docker").OK()
	in.Data.Write(t, ".docker/config.json", `{"credsStore": "desktop"}`)
	in.run(t, "true").Exits(125).Says("docker-credential-desktop")
	logIn := " | hermes registry login " + address + " -u tester"
	hermes("echo wrong" + logIn).Exits(1).Says("nothing was saved")
	refused := hermes("true" + logIn + " -p " + registryPassword).Exits(1).Says("standard input")
	same(t, "the password in an error", strings.Contains(refused.Stderr, registryPassword), false)
	hermes("echo " + registryPassword + logIn).Exits(0).Says("Logged in")
	hermes("hermes registry list").Exits(0).Says(address, "tester")
	in.run(t, "echo ran").Says("pulling " + image).Prints("ran")
	same(t, "the password in the log", strings.Contains(in.Logs(t).String(), registryPassword), false)
}

const (
	registryPassword = "sandbox-test-password"
	registryBcrypt   = "$2b$04$abcdefghijklmnopqrstuuUU2rtgZxoSribJcJIJJop.Pm1GL1HLi"
)

// startRegistry runs Debian's docker-registry on loopback, and returns its address.
func startRegistry(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	harness.WriteFile(t, dir+"/htpasswd", "tester:"+registryBcrypt+"\n")
	harness.WriteFile(t, dir+"/config.yml", fmt.Sprintf(`{version: "0.1", http: {addr: "127.0.0.1:0"},
storage: {filesystem: {rootdirectory: %[1]s/store}}, auth: {htpasswd: {realm: test, path: %[1]s/htpasswd}}}`, dir))
	registry := harness.Spawn(t, "sh", "-c", `exec docker-registry serve "$0" 2>&1`, dir+"/config.yml")
	var found []string
	harness.Eventually(t, "the registry listens", func() bool {
		if registry.Ended() {
			t.Fatalf("the registry ended: %s", registry.Wait())
		}
		found = regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)"`).FindStringSubmatch(registry.Output())
		return found != nil
	})
	return found[1]
}
