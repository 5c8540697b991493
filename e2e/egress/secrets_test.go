//go:build e2e

package egress_test

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/cli/standin"
	"hermes-supervisor/internal/testutil/check"
)

// requireToken lets a request through if it has the token as a bearer, or as a Basic password.
func requireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != token && r.Header.Get("Authorization") != "Bearer "+token {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (r *rig) setSecret(t *testing.T, value string, args ...string) harness.Result {
	t.Helper()
	return r.ExecInput(t, strings.NewReader(value+"\n"), append([]string{"hermes", "secret", "set"}, args...)...)
}

// nowhereIn searches the sandbox's own files and processes, its configuration, and the logs. The
// search is made out here, since a command that held the value would put it in the sandbox.
func (r *rig) nowhereIn(t *testing.T, value string) {
	t.Helper()
	inside := r.sh(t, `cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find /workspace /root /tmp /.hermes/state -type f -size -500k -exec cat {} +`).Stdout
	check.Contains(t, inside, "TOKEN=hermes_placeholder_TOKEN_", "BEGIN CERTIFICATE")
	for place, text := range map[string]string{
		"the sandbox": inside, "docker inspect": harness.Docker(t, "inspect", r.sandboxID(t)).OK(),
		"the logs": r.Sh(t, "find /opt/data/logs -type f -exec cat {} +").OK(),
	} {
		if strings.Contains(text, value) || strings.Contains(text, "BEGIN PRIVATE KEY") {
			t.Errorf("the value or the authority's key is in %s", place)
		}
	}
}

// ask sends $TOKEN to a URL, and prints the body and the header X-Seen. It sets nothing up.
const ask = `python3 -c '
import os, sys, urllib.request as u
try: r = u.urlopen(u.Request(sys.argv[1], headers={"X-Key": os.environ["TOKEN"]}), timeout=30)
except u.HTTPError as e: r = e
print(r.status, r.read().decode(), r.headers["X-Seen"])' `

func TestAHiddenSecret(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first, second := "first-"+rand.Text(), "second-"+rand.Text()
	s.mux.HandleFunc("/key", func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("X-Key")
		w.Header().Set("X-Seen", key)
		fmt.Fprint(w, cmp.Or(map[string]string{first: "the first", second: "the second"}[key], "no value"))
	})
	const rules = "egress_allow: [other.example.test], env_passthrough: [TOKEN], egress_ca_files: [test-ca.pem]"
	r := s.start(t, "tools", rules, harness.Options{Flags: []string{"-e", "TOKEN=from-the-start"}})
	container := r.sandboxID(t)
	r.setSecret(t, first, "TOKEN", "--for", "api.example.test", "--for", "http://plain.example.test", "--for", "alt.example.test:8443").Exits(0).Says("placeholder")
	placeholder := r.sh(t, "echo $TOKEN").OK()
	check.Contains(t, placeholder, "hermes_placeholder_TOKEN_")

	t.Run("only its hosts get the value", func(t *testing.T) {
		for url, got := range map[string]string{
			"https://api.example.test": "the first", "https://alt.example.test:8443": "the first", "http://plain.example.test": "the first",
			"http://api.example.test": "no value", "https://other.example.test": "no value",
		} {
			want := "200 " + got + " " + placeholder
			r.sh(t, ask+url+"/key; "+direct+ask+url+"/key").Prints(want + "\n" + want)
		}
	})
	t.Run("a client may leave TLS to the proxy", func(t *testing.T) {
		r.python(t, `
import http.client, os
c = http.client.HTTPConnection(os.environ["HTTPS_PROXY"].removeprefix("http://"))
for host in "api", "other", "api":
    c.request("GET", f"https://{host}.example.test/key", headers={"X-Key": os.environ["TOKEN"]}); print(c.getresponse().read().decode())`).
			Prints("the first\nno value\nthe first")
	})
	t.Run("only their TLS is opened", func(t *testing.T) {
		issuers := r.python(t, `
import socket, ssl
for host in "api.example.test", "other.example.test":
    print(ssl.create_default_context().wrap_socket(socket.create_connection((host, 443)), server_hostname=host).getpeercert()["issuer"][0][0][1][:17])`)
		issuers.Prints("hermes-supervisor\ntest CA")
	})
	t.Run("every way in gives the placeholder", func(t *testing.T) {
		r.Hermes(t, "sandbox", "exec", "-e", "TOKEN="+first, "-e", "URL=x"+first, "--", "echo $TOKEN $URL").Prints(placeholder + " x" + placeholder)
		id := standin.Target{Profile: "default", Task: "default"}.ID()
		r.Exec(t, "env", "TOKEN="+first, "/opt/hermes/libexec/docker", "exec", "-e", "TOKEN", id, "sh", "-c", ask+"https://api.example.test/key; echo $TOKEN").
			Prints("200 the first " + placeholder + "\n" + placeholder)
		r.nowhereIn(t, first)
	})
	t.Run("a new value reaches a job's open connection", func(t *testing.T) {
		job := r.job(t, `python3 -c '
import http.client, os, time
c = http.client.HTTPSConnection("api.example.test"); c.connect(); c.auto_open = False
while True:
    c.request("GET", "/key", headers={"X-Key": os.environ["TOKEN"]}); print(c.getresponse().read().decode()); time.sleep(0.1)'`)
		r.awaitJobOutput(t, job, "the first")
		r.setSecret(t, second, "TOKEN").OK()
		r.awaitJobOutput(t, job, "the second")
		r.Hermes(t, "sandbox", "job", "kill", job).OK()
		r.sh(t, "echo $TOKEN").Prints(placeholder)
		check.Equal(t, r.sandboxID(t), container)
	})
	t.Run("the command line", func(t *testing.T) {
		r.Hermes(t, "secret", "list").Says("api.example.test, http://plain.example.test")
		r.setSecret(t, "x", "TOKEN", "--for", "*").Exits(2).Says("too wide")
		r.setSecret(t, "x", "TOKEN", "--for", "api.example.test", "--forward").Exits(2).Says("one of the two")
		r.setSecret(t, "x", "TOKEN", "--forward").Exits(1).Says("docker_forward_env")
		check.Contains(t, r.Data.Read(t, ".env"), second)
	})
	t.Run("a host that cannot be verified gets nothing", func(t *testing.T) {
		r.configure(t, "egress_secrets: {TOKEN: [unverified.example.test]}")
		result := r.sh(t, ask+"https://unverified.example.test/key")
		check.Contains(t, result.Stdout, "502")
		check.Contains(t, strings.Join(notices(result), ""), "terminal.egress_ca_files")
		check.Equal(t, s.saw(&s.requests, "unverified"), false)
	})
	t.Run("a name that is forwarded too stops commands", func(t *testing.T) {
		r.configure(t, "egress_secrets: {TOKEN: [api.example.test]}, docker_forward_env: [TOKEN]")
		r.sh(t, "echo $TOKEN").Exits(125).Says("TOKEN is also in terminal.docker_forward_env")
	})
	t.Run("another user on a read-only root", func(t *testing.T) {
		r.configure(t, rules+", egress_secrets: {TOKEN: [api.example.test]}, docker_run_as_host_user: true, docker_extra_args: [--read-only]")
		r.sh(t, ask+"https://api.example.test/key").Prints("200 the second " + placeholder)
	})
}

func TestDebiansClientsUseATokenThatTheyNeverSee(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s, token := newSite(t), "token/"+rand.Text()
	dir, git := s.publish(t)
	s.serveStreams("web" + domain)
	npmIndex := (&harness.Data{Dir: dir}).Read(t, "npm/greet")
	// These are the same sites, behind the token.
	s.mux.Handle("private-git"+domain+"/", requireToken(token, git))
	s.mux.Handle("private"+domain+"/", requireToken(token, http.FileServer(http.Dir(dir))))
	s.mux.Handle("private"+domain+"/npm/greet", requireToken(token, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.ReplaceAll(npmIndex, "packages"+domain, "private"+domain))
	})))
	s.mux.Handle("api"+domain+"/", requireToken(token, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Host = "web" + domain
		s.mux.ServeHTTP(w, r)
	})))
	r := s.start(t, "clients", "egress_allow: [], egress_ca_files: [test-ca.pem]", harness.Options{})
	r.setSecret(t, token, "TOKEN", "--for", "private-git.example.test,private.example.test,api.example.test").OK()
	r.sh(t, `git config --global user.name Test; git config --global user.email test@example.com; export AUTH="Authorization: Bearer $TOKEN"`).OK()
	r.sh(t, "curl -sS -w '%{http_code}' https://api.example.test").Prints("401")

	const hello, login = "hello from web.example.test", "https://me:$TOKEN@"
	for _, c := range []struct{ name, line, prints string }{
		{"curl", `curl -sS -H "$AUTH" -w '%{http_version}' https://api.example.test`, hello + "\n2"},
		{"curl with no proxy", `curl -sS --http1.1 --noproxy '*' -u me:$TOKEN https://api.example.test`, hello},
		{"curl by SOCKS", `curl -sS -x $SOCKS_PROXY -H "$AUTH" https://api.example.test`, hello},
		{"git", "git clone -q " + login + "private-git.example.test/repo.git a && cd a && head -c 3000000 /dev/urandom >new && git add . && git commit -qm 'from the sandbox' && " +
			"git push -q && git clone -q " + login + "private-git.example.test/repo.git ../b && cmp new ../b/new && echo pushed", "pushed"},
		{"pip", "pip install -q --disable-pip-version-check --target . --index-url " + login + "private.example.test/simple greet && python3 greet.py", "greetings from pip"},
		{"npm", `echo '//private.example.test/:_authToken=${TOKEN}' >.npmrc && npm install --no-audit --no-update-notifier ` +
			"--registry https://private.example.test/npm/ greet && node -e 'require(`greet`)'", "greetings from npm"},
		{"apt", `echo "machine private.example.test login me password $TOKEN" >/etc/apt/auth.conf; echo 'deb [trusted=yes] https://private.example.test/apt ./' >/etc/apt/sources.list; ` +
			"apt-get update -q && apt-get install -qy greet && cat /usr/share/greet", "greetings from apt"},
		{"go", "go mod init m && GOPROXY=" + login + "private.example.test/go go mod download -json example.test/greet@v1.0.0", `"Sum": "h1:`},
		{"fetch", "node -e 'fetch(`https://api.example.test`, {headers: {authorization: `Bearer ${process.env.TOKEN}`}}).then(r => r.text()).then(console.log)'", hello},
		{"requests", `python3 -c 'import os; from pip._vendor import requests; print(requests.get("https://api.example.test", auth=("me", os.environ["TOKEN"])).text)'`, hello},
		{"an event stream", `curl -sSN -H "$AUTH" https://api.example.test/events | while read -r line; do echo "$line"; ` +
			`[ "$line" != "data: one" ] || curl -sS -H "$AUTH" https://api.example.test/more; done`, "data: two"},
		{"a WebSocket", `/usr/bin/python3 -c '
import asyncio, os, websockets
async def main():
    async with websockets.connect("wss://me:" + os.environ["TOKEN"] + "@api.example.test/socket") as socket:
        await socket.send("an echo")
        print(await socket.recv())
asyncio.run(main())'`, "an echo"},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := r.sh(t, "(cd $(mktemp -d) && "+c.line+"\n)")
			check.Contains(t, result.OK(), c.prints)
			check.Equal(t, strings.Join(notices(result), ""), "")
		})
	}
	r.nowhereIn(t, token)
}
