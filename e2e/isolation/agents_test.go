//go:build e2e

package isolation

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

const (
	openEngine = "ask " + harness.EngineSocket
	clusterKey = "/var/run/secrets/kubernetes.io/serviceaccount/token"
)

// services are agents of each kind that a configuration can have.
const services = `
  finish: "` + openEngine + ` 2>finished"
  health: {exec: "` + openEngine + ` 2>checked.new; mv checked.new checked", interval: 3s, timeout: 3m}
services:
  helper: {command: [agent, serve, helper]}
  coders: {command: [agent, serve, helper], env: {HERMES_PROFILE: coder}, enabled: false}
  roots: {command: [agent, serve, roots], user: root}
isolation:
  env: [TZ]
  profiles:
    other: {terminal: {docker_env: {PINNED: pin-of-other}}}
`

func TestWhatAgentsCanReach(t *testing.T) {
	t.Parallel()
	data := harness.BindData(t)
	_, engine := mockEngine(t, 0, engineGroup, 0o660)
	r := rig{harness.Start(t, withAgent(t, harness.Options{
		Data: data, Config: services,
		Flags: slices.Concat(harness.Isolated(), engine, []string{"-v", data.Source + ":/mnt/again"}),
		Env:   []string{"DOCKER_CERT_PATH=/certs", "DOCKER_CONFIG=/logins", "TZ=UTC", "LANG=C.UTF-8", "SHARED_TOKEN=secret-of-the-container"},
		Files: map[string]string{
			"/certs/key.pem": "a key", "/logins/config.json": "{}", clusterKey: "a token",
			// As an agent's own image does.
			"/etc/cont-init.d/10-group": "#!/command/with-contenv sh\ngrep -q '^host-4242:.*hermes' /etc/group\n",
		},
	}))}
	r.WaitState(t, "gateway-default", "running")
	r.Data.Write(t, ".env", "TOKEN=secret-of-default\n")
	r.addProfiles(t, "coder", "other")
	for _, profile := range []string{"default", "coder", "other"} {
		r.Data.Write(t, "logs/audit/"+profile+"/record", "{}")
	}
	r.ctl(t, "service", "start", "coders").OK()
	coder, other, main := r.gateway("coder"), r.gateway("other"), r.gateway("default")
	main.can(t, `mkdir linked && printf '#!/bin/sh\nHERMES_HOME=/opt/data exec agent serve linked\n' >linked/run && chmod +x linked/run &&
		ln -s /opt/data/linked /run/service/linked && s6-svscanctl -a /run/service`)
	coder.can(t, `mkdir linked && printf '#!/bin/sh\nexec agent serve linked\n' >linked/run && chmod +x linked/run`)
	r.Sh(t, "ln -s /opt/data/profiles/coder/linked /run/service/coders-folder && s6-svscanctl -a /run/service").OK()

	named := map[string]agent{
		"a gateway":               coder,
		"a service":               r.serving("coder", "helper"),
		"the app":                 r.typed("hermes", "-p", "coder", "run"),
		"a folder in its home":    r.serving("coder", "linked"),
		"s6-setuidgid in profile": r.typed("env", "HERMES_HOME=/opt/data/profiles/coder", "s6-setuidgid", "hermes", "bash", "-c"),
	}
	defaults := map[string]agent{
		"default's gateway":     main,
		"a service with none":   r.serving("default", "helper"),
		"the app with none":     r.typed("hermes", "run"),
		"a linked folder":       r.serving("default", "linked"),
		"s6-setuidgid":          r.typed("s6-setuidgid", "hermes", "bash", "-c"),
		"s6-setuidgid with ids": r.typed("s6-setuidgid", fmt.Sprint("10000:", engineGroup), "bash", "-c"),
		"the shim":              r.typed("/opt/hermes/libexec/shim", "--user", "hermes", "bash", "-c"),
	}
	getsNoEngine := func(t *testing.T, a agent) {
		a.cannot(t, denied, openEngine, "cat /certs/key.pem", "cat /logins/config.json", "cat "+clusterKey, "s6-setuidgid hermes "+openEngine)
		lacks(t, a.can(t, "id -G"), fmt.Sprint(engineGroup))
	}

	t.Run("the operator and root's services are not confined", func(t *testing.T) {
		r.ExecWith(t, []string{"-u", "hermes"}, "sh", "-c", openEngine+" && cat /certs/key.pem /logins/config.json "+clusterKey).OK()
		r.serving("default", "roots").can(t, openEngine)
	})
	for name, a := range named {
		t.Run(name, func(t *testing.T) {
			getsNoEngine(t, a)
			a.cannot(t, denied, "cat /opt/data/profiles/other/.env", "cat /opt/data/.env")
			lacks(t, a.can(t, `cat "$HERMES_HOME/.env"; env`, "secret-of-coder", "HOME=/opt/data/profiles/coder"), "SHARED_TOKEN", "DOCKER_")
		})
	}
	for name, a := range defaults {
		t.Run(name, func(t *testing.T) {
			getsNoEngine(t, a)
			a.can(t, "cat /opt/data/profiles/other/.env && touch /opt/data/made /tmp/made", "secret-of-other")
		})
	}
	t.Run("the app is refused where it cannot be confined", func(t *testing.T) {
		for _, flags := range [][]string{{"-u", "hermes"}, {"-e", "HERMES_DOCKER_EXEC_AS_ROOT=1"}} {
			r.ExecWith(t, flags, "hermes", "run", "true").Exits(126).Says("isolation is on")
		}
		r.ExecWith(t, []string{"-u", "hermes"}, "s6-setuidgid", "hermes", "true").Exits(111).Says("isolation is on")
	})
	t.Run("a named agent's files", func(t *testing.T) {
		temp := other.can(t, `echo hi >"$TMPDIR/f"; echo "$TMPDIR"`)
		r.Sh(t, "echo hi >/tmp/f; echo hi >/dev/shm/f").OK()
		coder.cannot(t, denied,
			"ls /opt/data", "ls /opt/data/profiles", "ls ../other", "touch /opt/data/new", "touch ../other/new", "mkdir ../new",
			"truncate -s 0 ../other/.env", "rm ../other/.env", "mv ../other stolen", "mv ../coder ../moved", "ln -s ../other/.env link && cat link",
			"cat /mnt/again/.env", "ls /mnt/again/profiles",
			"cat /opt/data/logs/gateways/other/sandbox/current", "cat /opt/data/logs/supervisor/current", "touch /opt/data/logs/gateways/coder/new",
			"cat /opt/data/logs/audit/coder/record", "echo >>/opt/data/logs/audit/coder/record", "cat /opt/data/logs/audit/other/record",
			"cat "+temp+"/f", "cat /tmp/f", "touch /tmp/new", "cat /dev/shm/f",
			"cat /run/s6/container_environment/SHARED_TOKEN", "ln -s $PWD/linked /run/service/mine",
			"rm /run/hermes/gateways/other.sock", "touch /run/hermes/gateways/new",
		)
		coder.cannot(t, "", "ln ../other/.env hard")
		_, readable := coder(t, "cat /run/hermes/*.json /run/hermes/*/*.json /run/hermes/*/*/*.json")
		lacks(t, readable, "pin-of-other", "secret-of")
		coder.can(t, `mkdir -p a/b && echo hi >a/b/f && mv a/b/f "$(mktemp)" && rm -r a && cat /etc/passwd /opt/data/logs/gateways/coder/sandbox/current >/dev/null`)
	})
	t.Run("default cannot replace a server or our programs", func(t *testing.T) {
		r.Sh(t, "chown -R hermes /opt/hermes").OK()
		main.cannot(t, denied, "rm /run/hermes/gateways/other.sock", "touch /run/hermes/local/new", "rm /opt/hermes/libexec/hermesctl")
	})
	t.Run("others' processes", func(t *testing.T) {
		for _, service := range []string{"sandbox:coder", "gateway-other"} {
			pid := fmt.Sprint(r.WaitState(t, service, "running").PID)
			for _, a := range []agent{coder, main} {
				// Opening mem takes the right to trace.
				a.cannot(t, denied, "cat /proc/"+pid+"/environ", ": </proc/"+pid+"/mem", "cat /proc/"+pid+"/root/certs/key.pem", "ls -L /proc/"+pid+"/cwd/")
				a.cannot(t, "not permitted", "kill -0 "+pid)
			}
		}
	})
	t.Run("the control socket", func(t *testing.T) {
		lacks(t, coder.can(t, "hermesctl status; hermesctl events", "Isolation: on", "gateway-coder"), "other", "helper", "gateway-default")
		coder.cannot(t, "only its own", "hermesctl service stop gateway-other", "hermesctl service restart helper", "hermesctl service reload")
		for _, route := range []string{"profiles/other/hold", "profiles/coder/hold", "profiles/other/sandbox-server/idle", "profiles/default/reach", "s6/scan", "shutdown"} {
			coder.can(t, "ask /run/hermes/control.sock POST /v1/"+route, " 403 ")
		}
		coder.can(t, "hermesctl service restart sandbox:coder")
		main.can(t, "hermesctl service restart sandbox:other && hermesctl status", "gateway-other")
	})
	t.Run("sandbox servers", func(t *testing.T) {
		const stats = "ask /run/hermes/gateways/%s.sock GET /v1/stats"
		coder.can(t, fmt.Sprintf(stats, "coder"), " 200 ")
		coder.can(t, fmt.Sprintf(stats, "other"), " 403 ")
		coder.can(t, fmt.Sprintf(stats, "default"), " 403 ")
		main.can(t, fmt.Sprintf(stats, "other"), " 200 ")
		coder.cannot(t, "only its own", "hermesctl -p other sandbox exec -- true", "hermesctl sandbox list --all")
		coder.cannot(t, "cannot serve", "hermesctl sandbox serve")
	})
	t.Run("checks and finish commands", func(t *testing.T) {
		r.ctl(t, "-p", "other", "gateway", "restart").OK()
		for _, file := range []string{"checked", "finished"} {
			harness.Eventually(t, "the engine is refused in "+file, func() bool { return strings.Contains(r.Data.Read(t, "profiles/other/"+file), denied) })
		}
	})
	t.Run("doctor", func(t *testing.T) {
		r.ctl(t, "doctor").Says("tried as 3 agents")
	})
	t.Run("a live edit", func(t *testing.T) {
		app := named["the app"]
		for _, a := range []agent{coder, app} {
			a.can(t, "env", "TZ=UTC", "LANG=C.UTF-8")
		}
		r.WriteConfig(t, agentConfig+strings.Replace(services, "[TZ]", "[SHARED_TOKEN]", 1))
		r.ctl(t, "service", "reload").OK()
		lacks(t, app.can(t, "env", "SHARED_TOKEN"), "TZ=")
		r.WriteConfig(t, agentConfig+strings.Replace(services, "env: [TZ]", "env: [TZ]\n  mount: []", 1))
		r.ctl(t, "service", "reload").Exits(1).Says("50-test.yaml:")
		lacks(t, app.can(t, "env", "SHARED_TOKEN"), "TZ=")
	})
	t.Run("a process that outlives its profile", func(t *testing.T) {
		other.can(t, "mkdir left; HERMES_HOME=$PWD/left setsid agent serve over >/dev/null 2>&1 &")
		r.serving("other/left", "over").can(t, "true")
		harness.Must(t, os.Rename(r.Data.Path("profiles/other"), r.Data.Path("profiles/former")))
		r.WaitService(t, "sandbox:other", func(s control.Service) bool { return s.Name == "" })
		r.addProfiles(t, "other")
		left := r.serving("former/left", "over")
		left.can(t, "ask /run/hermes/control.sock POST /v1/services/gateway-other/stop", " 403 ")
		left.cannot(t, denied, "cat /opt/data/profiles/other/.env")
	})
}

func TestAnAgentsEnvFileIsNoWayOut(t *testing.T) {
	t.Parallel()
	r := rig{harness.Start(t, withAgent(t, harness.Options{Flags: harness.Isolated(), Config: `  env_file: "/opt/data/profiles/{profile}/.env"`}))}
	r.addProfiles(t, "coder", "other")
	coder := r.gateway("coder")
	coder.can(t, "echo $TOKEN; echo SUPERVISOR_RUN_DIR=$PWD/run >>.env", "secret-of-coder")
	for _, service := range []string{"sandbox:coder", "gateway-coder"} {
		r.ctl(t, "service", "restart", service).OK()
	}
	coder.can(t, "ask /run/hermes/gateways/coder.sock GET /health", " 200 ")
	coder.cannot(t, denied, "cat ../other/.env")

	coder.can(t, "ln -sf ../other/.env .env")
	r.ctl(t, "service", "restart", "gateway-coder").Exits(1).Says("leads out of the")
}

func TestWhereTheServiceUserIsRootWhateverLeavesRootIsAnAgent(t *testing.T) {
	t.Parallel()
	_, engine := mockEngine(t, 0, 10000, 0o660)
	harness.Run(t, withAgent(t, harness.Options{
		Flags: append(harness.Isolated(), engine...), Command: []string{"s6-setuidgid", "hermes", "ask", harness.EngineSocket},
		Config: "user: root\n",
	})).Says(denied)
}
