//go:build e2e

// Package isolation has an agent of the tests' own try what isolation keeps from it. The sockets, keys and files
// that it tries are made by the tests.
package isolation

import (
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/e2e/secondengine"
)

const (
	agentConfig = `
app: /usr/local/bin/agent
gateway:
  command: [/usr/local/bin/agent, serve, gateway]
  stop: {timeout: 1s}
`
	engineGroup = 4242
	denied      = "Permission denied"
)

// rig is a container whose gateway and app are testdata/agent.
type rig struct{ *harness.Container }

// withAgent adds the agent to a container's options. Its configuration continues the gateway's section.
func withAgent(t *testing.T, o harness.Options) harness.Options {
	t.Helper()
	files := map[string]string{}
	for _, name := range []string{"agent", "ask"} {
		text, err := os.ReadFile(filepath.Join("testdata", name))
		harness.Must(t, err)
		files["/usr/local/bin/"+name] = string(text)
	}
	maps.Copy(files, o.Files)
	o.Files, o.Config = files, agentConfig+o.Config
	return o
}

// mockEngine makes a socket that hangs up on whoever connects, and returns the flags that mount it as the engine's.
func mockEngine(t *testing.T, uid, gid int, mode os.FileMode) (path string, flags []string) {
	t.Helper()
	path = filepath.Join(secondengine.ShortTempDir(t), "engine.sock")
	listener, err := net.Listen("unix", path)
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	harness.Must(t, os.Chown(path, uid, gid))
	harness.Must(t, os.Chmod(path, mode))
	return path, []string{"-v", path + ":" + harness.EngineSocket}
}

func (r rig) ctl(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return r.Exec(t, append([]string{"hermesctl"}, args...)...)
}

// addProfiles makes profiles, each with a secret, and starts their gateways.
func (r rig) addProfiles(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		r.ctl(t, "profile", "create", name).OK()
		r.Data.Write(t, "profiles/"+name+"/.env", "TOKEN=secret-of-"+name+"\n")
		r.ctl(t, "-p", name, "gateway", "start").OK()
	}
}

// agent runs a shell script as some agent, and returns its exit code and all that it printed.
type agent func(t *testing.T, script string) (code int, output string)

// serving is the agent that runs `agent serve NAME` for a profile.
func (r rig) serving(profile, name string) agent {
	if profile != "default" {
		name = "profiles/" + profile + "/" + name
	}
	return func(t *testing.T, script string) (int, string) {
		t.Helper()
		r.Data.Write(t, name+".next", script)
		harness.Must(t, os.Rename(r.Data.Path(name+".next"), r.Data.Path(name+".task")))
		harness.Eventually(t, "the agent has run "+script, func() bool { return r.Data.Exists(name + ".done") })
		first, output, _ := strings.Cut(r.Data.Read(t, name+".done"), "\n")
		harness.Must(t, os.Remove(r.Data.Path(name+".done")))
		code, err := strconv.Atoi(first)
		harness.Must(t, err)
		return code, output
	}
}

func (r rig) gateway(profile string) agent { return r.serving(profile, "gateway") }

// typed is the agent that root starts with docker exec. The script is its last argument.
func (r rig) typed(argv ...string) agent {
	return func(t *testing.T, script string) (int, string) {
		t.Helper()
		result := r.Exec(t, append(argv, script)...)
		return result.Code, strings.TrimSpace(result.Stdout + result.Stderr)
	}
}

// can checks that a script succeeds and prints each text.
func (a agent) can(t *testing.T, script string, texts ...string) string {
	t.Helper()
	code, output := a(t, script)
	if code != 0 {
		t.Errorf("%s: exit code %d: %s", script, code, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("%s: want %q in: %s", script, text, output)
		}
	}
	return output
}

// cannot checks that each script fails, and for this reason.
func (a agent) cannot(t *testing.T, reason string, scripts ...string) {
	t.Helper()
	const failed, ended = "<failed>", "<ended>"
	var all strings.Builder
	for _, script := range scripts {
		fmt.Fprintf(&all, "(%s) 2>&1 || echo '%s'; echo '%s'\n", script, failed, ended)
	}
	_, printed := a(t, all.String())
	outputs := strings.Split(printed, ended)
	if len(outputs) != len(scripts)+1 {
		t.Fatalf("the agent did not run its scripts: %s", printed)
	}
	for i, script := range scripts {
		if !strings.Contains(outputs[i], failed) || !strings.Contains(outputs[i], reason) {
			t.Errorf("%s: want a failure with %q, got: %s", script, reason, outputs[i])
		}
	}
}

func lacks(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(output, text) {
			t.Errorf("%q is in: %s", text, output)
		}
	}
}
