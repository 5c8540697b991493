//go:build e2e

package s6

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func oneshot(name, script string, after ...string) tree {
	files := tree{rc + name + "/type": "oneshot\n", rc + name + "/up": "/" + rc + name + "/run\n", rc + name + "/run": script}
	for _, need := range after {
		files[rc+name+"/dependencies.d/"+need] = ""
	}
	return files
}

func TestChainOfOneshotsRemapsAUserBeforeALongrun(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	const own = "#!/usr/bin/with-contenv bash\n"
	files := merged(
		oneshot("init-env", own+`printf %s "$GREETING, again" >/run/s6/container_environment/ADDED; echo env done`, "base"),
		oneshot("init-user", own+`groupmod -o -g "$PGID" abc; usermod -o -u "$PUID" abc; echo user done`, "init-env"),
		oneshot("late", sh("echo late done"), "legacy-services"),
		tree{
			"usr/bin/with-contenv": sh(`case $PWD in */servicedirs/svc-*) umask 002 ;; esac; exec /command/with-contenv "$@"`),
			"hook":                 contenv("touch /etc/s6-overlay/user-bundles.d/user/contents.d/$HOOK_ADDS"),

			rc + "init-user/down":        `echo "user undone"`,
			rc + "init-end/type":         "oneshot",
			rc + "init-end/up":           "# It only marks the end of the chain.\n",
			rc + "init-end/dependencies": "init-user\n",

			rc + "svc-app/type":                    "longrun",
			rc + "svc-app/notification-fd":         "3",
			rc + "svc-app/dependencies.d/init-end": "",
			rc + "svc-app/run": own + `exec s6-notifyoncheck -d -n 0 -w 20 -c "test -e /tmp/listening" cd /tmp s6-setuidgid abc sh -c '` +
				`echo "app is $(id -u):$(id -g) $(umask) $PWD $ADDED"; touch listening; exec sleep 1000'`,
			rc + "svc-worker/type":                   "longrun",
			rc + "svc-worker/dependencies.d/svc-app": "",
			rc + "svc-worker/run":                    sh(`test -e /tmp/listening && echo "worker in $PWD"; ` + daemon("worker")),

			"etc/s6-overlay/user-bundles.d/user/contents.d/svc-app": "",
			rc + "user2/contents.d/late":                            "",
		})
	image := swapped(t, harness.DebianImage(t), "RUN useradd -u 911 -U abc", files)
	c := harness.Start(t, options(image, "PUID=1234", "PGID=4321", "GREETING=hello", "S6_STAGE2_HOOK=/hook", "HOOK_ADDS=svc-worker"))
	c.WaitState(t, "late", "done")
	c.WaitLog(t, "worker runs")
	inOrder(t, c.Logs(t).Stdout, "env done", "user done", "app is 1234:4321 0002 /tmp hello, again", "worker in /run/s6-rc/servicedirs/svc-worker")

	c.Hermes(t, "status").Exits(0).Says("svc-app", "init-user", "stage2-hook")
	c.Hermes(t, "logs", "--service", "svc-app").Exits(0).Says("app is 1234")
	c.Hermes(t, "logs").Exits(0).Says("env done", "worker runs")
	c.Hermes(t, "events").Exits(0).Says("svc-worker")
	c.Hermes(t, "health").OK()

	c.Sh(t, `export PATH=/command:$PATH
		s6-rc -a list | xargs
		s6-svc -wd -d /run/service/svc-app; s6-svstat -u /run/service/svc-worker
		s6-rc -d change init-user; s6-rc -a list | xargs; s6-svstat -uN /run/service/svc-worker
		s6-rc -u change svc-worker; s6-svstat -ur /run/service/svc-app
		s6-rc -u change svc-ap; echo $?`).Says(`did you mean "svc-app"`).Prints(
		"init-env init-user init-end late svc-app svc-worker\ntrue\ninit-env late\nfalse false\ntrue true\n3")

	c.Restart(t) // What the first boot left in /run is not in the way.
	c.WaitState(t, "late", "done")
	if code := c.Stop(t); code != 0 {
		t.Errorf("the container exited with %d", code)
	}
	inOrder(t, c.Logs(t).Stdout, "user undone", "user undone", "env done", "user undone")
}

func legacyFiles() tree {
	return tree{
		"etc/cont-init.d/10-first":  contenv(`echo "first sees $SECRET in $(id -u)"`),
		"etc/cont-init.d/20-fails":  sh(`echo "second sees ${SECRET:-nothing}"; exit ${FAIL:-7}`),
		"etc/cont-init.d/30-last":   "#!/usr/bin/with-contenv sh\nrm -r /etc/services.d/gone 2>/dev/null; echo last",
		"etc/cont-finish.d/10-a":    sh("echo finish a"),
		"etc/cont-finish.d/20-b":    sh("echo finish b"),
		"etc/services.d/web/run":    sh(`echo "$1 in $PWD"; ` + daemon("web")),
		"etc/services.d/web/finish": sh(`echo "finish got $*"`),
		"etc/services.d/gone/run":   sh("exec sleep 1000"),
		"etc/services.d/off/run":    sh("exec sleep 1000"),
		"etc/services.d/off/down":   "",
	}
}

func TestLegacyImage(t *testing.T) {
	t.Parallel()
	image := swapped(t, harness.BusyboxImage(t), "", legacyFiles())

	t.Run("boots in order and stops in order", func(t *testing.T) {
		t.Parallel()
		c := harness.Start(t, options(image, "SECRET=s3"))
		c.WaitLog(t, "web runs")
		c.WaitState(t, "cont-init-20-fails", "failed")
		c.Sh(t, "ls /run/service/off/down /run/s6/legacy-services | xargs; /command/s6-svstat -uwN /run/service/off").Prints(
			"/run/service/off/down /run/s6/legacy-services: off web\nfalse false false")
		c.Stop(t)
		inOrder(t, c.Logs(t).Stdout, "first sees s3 in 0", "second sees nothing", "last", "web in /run/s6/legacy-services/web", "web stops")
		c.Logs(t).Says("finish got 0 0 web")
		inOrder(t, c.Logs(t).Stdout, "finish got 0 0 web", "finish a", "finish b")
	})
	t.Run("stops when told to on a failure", func(t *testing.T) {
		t.Parallel()
		result := harness.Run(t, with(options(image, "S6_BEHAVIOUR_IF_STAGE2_FAILS=2"), nil, "echo", "command ran"))
		result.Exits(1).Says("/etc/cont-init.d/20-fails exited with code 7", "last")
		lacks(t, result, "web runs")
		lacks(t, result, "command ran")
	})
	t.Run("keeps the environment, quietly, and runs the command", func(t *testing.T) {
		t.Parallel()
		env := []string{"S6_KEEP_ENV=1", "S6_VERBOSITY=0", "SECRET=s3", "S6_CMD_ARG0=sh -c"}
		result := harness.Run(t, with(options(image, env...), nil, "s6-svstat -u /run/service/web; exit 9"))
		if result.Exits(9).Says("second sees s3", "true\n", "finish b"); result.Stderr != "" {
			t.Errorf("S6_VERBOSITY=0 left %q", result.Stderr)
		}
	})
	for name, flags := range map[string][]string{
		"read-only root": {"--read-only"}, "noexec /run": {"--tmpfs", "/run:noexec"}, "another user": {"--user", "1234:1234"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			command := "s6-svwait -u /run/service/web && s6-svc -wu -u /run/service/off && s6-svstat -u /run/service/off"
			harness.Run(t, with(options(image, "SECRET=s3"), flags, "sh", "-c", command)).Exits(0).Says("first sees s3", "last\n", "true\n")
		})
	}
}

func TestFinishScriptHaltsTheContainerWithTheExitCode(t *testing.T) {
	t.Parallel()
	image := swapped(t, harness.BusyboxImage(t), "", tree{
		rc + "job/type": "longrun",
		rc + "job/run":  contenv(`echo job runs; eval "$END"`),
		rc + "job/finish": sh(`code=$1; [ "$1" != 256 ] || code=$((128 + $2))
			echo $code >/run/s6-linux-init-container-results/exitcode; exec /run/s6/basedir/bin/halt`),
		rc + "user/contents.d/job": "",
	})
	result := harness.Run(t, options(image, "END=exit 42")).Exits(42)
	if runs := strings.Count(result.Stdout, "job runs"); runs != 1 {
		t.Errorf("the job ran %d times", runs)
	}
	harness.Run(t, with(options(image, "END=kill -9 $$"), nil, "sleep", "1000")).Exits(137)
}

func TestExeclineScripts(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	files := tree{
		"etc/services.d/plain/run": "#!/command/execlineb -P\nwith-contenv\ns6-setuidgid nobody\nsh -c \"echo plain as $(id -un); exec sleep 1000\"\n",
		"etc/services.d/full/run": "#!/command/execlineb -P\nwith-contenv\nimportas who WHO\nfdmove -c 2 1\n" +
			"foreground { echo \"full greets\" $who }\nsleep 1000\n",
	}
	t.Run("with the package", func(t *testing.T) {
		t.Parallel()
		all := merged(files, execlinePackage(t), tree{
			rc + "prepare/type": "oneshot", rc + "prepare/up": "if { true } echo \"up with blocks\"", rc + "user/contents.d/prepare": "",
		})
		image := swapped(t, harness.DebianImage(t), "", all)
		image = harness.Build(t, "FROM "+image+"\nRUN chmod +x /usr/lib/execline/bin/*", nil)
		c := harness.Start(t, options(image, "WHO=you"))
		for _, line := range []string{"up with blocks", "full greets you", "plain as nobody"} {
			c.WaitLog(t, line)
		}
		c.Exec(t, "/init", "--check").OK()
	})
	t.Run("without it", func(t *testing.T) {
		t.Parallel()
		c := harness.Start(t, options(swapped(t, harness.DebianImage(t), "", files)))
		c.WaitLog(t, "plain as nobody")
		c.WaitLog(t, "execlineb: fatal: ./run is more than plain words; install the execline package")
		lacks(t, c.Exec(t, "/init", "--check").Exits(78).Says("/etc/services.d/full/run: ", "install the execline package"), "plain/run")
	})
}

// execlinePackage returns the files of this machine's execline that the scripts need.
func execlinePackage(t *testing.T) tree {
	t.Helper()
	paths := []string{"/usr/bin/execlineb"}
	for name := range strings.FieldsSeq("execlineb importas export exec fdmove foreground if") {
		paths = append(paths, "/usr/lib/execline/bin/"+name)
	}
	libraries := harness.Command(t, nil, "ldd", paths[1]).OK()
	files := tree{}
	for _, path := range append(paths, regexp.MustCompile(`/\S*lib(execline|skarnet)\S*`).FindAllString(libraries, -1)...) {
		data, err := os.ReadFile(path)
		harness.Must(t, err)
		files["usr"+strings.TrimPrefix(path, "/usr")] = string(data)
	}
	return files
}

func TestLoggerPipelineLosesNoLine(t *testing.T) {
	t.Parallel()
	const lines = 20000
	image := swapped(t, harness.DebianImage(t), "", merged(
		oneshot("log-prepare", sh("install -d -o nobody /opt/data/app")),
		tree{
			rc + "app/type":         "longrun",
			rc + "app/producer-for": "app-log",
			rc + "app/run": sh(fmt.Sprintf(`trap 'seq %d %d; exit' TERM; seq %d; echo app waits >&2; sleep 1000 >/dev/null & wait`,
				lines/2+1, lines, lines/2)),
			rc + "app-log/type":                       "longrun",
			rc + "app-log/consumer-for":               "app",
			rc + "app-log/pipeline-name":              "app-pipeline",
			rc + "app-log/dependencies.d/log-prepare": "",
			rc + "app-log/run":                        sh("exec logutil-service /opt/data/app"),
			rc + "user/contents.d/app-pipeline":       "",

			"etc/services.d/old/run":     sh("echo old line; exec sleep 1000"),
			"etc/services.d/old/log/run": sh(`exec s6-log "p$1:" 1`),
		}))
	c := harness.Start(t, harness.Options{Image: image, Data: harness.VolumeData(t)})
	c.WaitLog(t, "app waits")
	c.WaitLog(t, "old/log: old line")
	c.Sh(t, "/command/s6-svc -wr -t /run/service/app-log && /command/s6-svstat -u /run/service/old/log").Prints("true")
	c.Stop(t)

	got := strings.Split(strings.TrimSpace(c.Data.Read(t, "app/current")), "\n")
	stamped := regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{9}  (\d+)$`)
	for i, line := range got {
		if match := stamped.FindStringSubmatch(line); match == nil || match[1] != fmt.Sprint(i+1) {
			t.Fatalf("line %d is %q", i+1, line)
		}
	}
	if uid, _ := c.Data.Owner(t, "app/current"); len(got) != lines || uid != 65534 {
		t.Errorf("there are %d lines, written by uid %d", len(got), uid)
	}
}
