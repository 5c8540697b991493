//go:build e2e

package s6

import (
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestTimeLimits(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	image := swapped(t, harness.BusyboxImage(t), "", tree{
		"etc/services.d/slow/run":             contenv(`trap '' TERM; touch /tmp/ready; eval "$NOTIFY"; exec sleep 1000`),
		"etc/services.d/slow/notification-fd": "5",
		"etc/cont-finish.d/10-hangs":          sh("exec sleep 1000"),
		"etc/cont-finish.d/20-next":           sh("echo next ran"),
	})
	run := func(env ...string) harness.Result {
		env = append(env, "S6_SERVICES_GRACETIME=100", "S6_KILL_GRACETIME=100", "S6_KILL_FINISH_MAXTIME=3000", "S6_CMD_WAIT_FOR_SERVICES=1")
		return harness.Run(t, with(options(image, env...), nil, "s6-svstat", "-r", "/run/service/slow"))
	}
	run("NOTIFY=sleep 0.3; echo >&5").Exits(0).Says("true\n", "slow: killed", "cont-finish-10-hangs: killed", "next ran")
	run("S6_CMD_WAIT_FOR_SERVICES_MAXTIME=500", "S6_BEHAVIOUR_IF_STAGE2_FAILS=2").Exits(2).Says("were not up after 500ms")
}

func TestFailedOneshotHoldsBackWhatComesAfterIt(t *testing.T) {
	t.Parallel()
	image := swapped(t, harness.BusyboxImage(t), "", merged(oneshot("migrate", sh("test -e /tmp/mended")), tree{
		rc + "user/contents.d/migrate": "", "etc/services.d/web/run": sh("exec sleep 1000"),
		rc + "never/type": "longrun", rc + "never/run": sh("exec sleep 1000"), rc + "never/notification-fd": "3", rc + "never/timeout-up": "200",
	}))
	harness.Run(t, with(options(image, "S6_BEHAVIOUR_IF_STAGE2_FAILS=1"), nil, "sh", "-c", `hermes status
		s6-rc change never; echo "never gave $?"
		touch /tmp/mended; s6-rc change migrate && s6-svwait /run/service/web`)).
		Exits(0).Says("comes after migrate, which failed", "the boot goes on", "never gave 1")
	harness.Run(t, options(image, "S6_STAGE2_HOOK=exit 5", "S6_BEHAVIOUR_IF_STAGE2_FAILS=2")).Exits(5)
	harness.Run(t, options(image, "S6_STAGE2_HOOK=echo daemon >/"+rc+"never/type")).Exits(78).Says(rc + `never/type: "daemon" is not a type`)
}

func TestMistakesAreNamedByCheckAndAtBoot(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"/" + rc + "web/type": "longrun", "/" + rc + "web/run": sh("exec s6-softlimit -o 64 web"), "/" + rc + "web/dependencies.d/bas": "",
		"/etc/fix-attrs.d/10-data": "/data true abc 0644 0755",
	}
	for _, command := range []string{"--check", "true"} {
		harness.Run(t, harness.Options{Files: files, Env: []string{"S6_LOGGING=1"}, Command: []string{command}}).Exits(78).Says(
			`web/dependencies.d/bas: there is no service "bas"`, `did you mean "base"`,
			"S6_LOGGING: this is not supported", "/etc/fix-attrs.d: this is not supported", "it calls s6-softlimit")
	}
}

// installedOverlay lays out links as s6-overlay's archives do, around programs that must not run.
const installedOverlay = `RUN mkdir -p /command /package/admin/s6/command && cd /package/admin/s6/command \
 && for name in s6-svstat with-contenv s6-softlimit; do printf '#!/bin/sh\necho original\n' >$name && chmod +x $name \
    && ln -s ../package/admin/s6/command/$name /command/$name; done && cp s6-svstat /init`

const showsOurTree = `test -L /bin -a -L /sbin && s6-svstat -u /run/service/web && /package/admin/s6/command/s6-svstat && s6-softlimit`

func TestCopyOverAnInstalledOverlay(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	image := swapped(t, harness.DebianImage(t), installedOverlay, tree{"etc/services.d/web/run": contenv("exec sleep 1000")})
	harness.Run(t, with(options(image), nil, "sh", "-c", showsOurTree)).Prints("true\noriginal\noriginal")
}

func TestArchiveOverAnInstalledOverlay(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	archive, err := os.ReadFile(filepath.Join(harness.Root(), harness.Command(t, nil, "make", "-s", "-C", harness.Root(), "overlay").OK()))
	harness.Must(t, err)
	image := harness.Build(t, "FROM "+harness.DebianImage(t)+"\n"+installedOverlay+"\nCOPY run /etc/services.d/web/\nCOPY overlay.tar.gz /\n"+
		"RUN mv /opt /srv/opt && ln -s srv/opt /opt && tar -C / -xzf /overlay.tar.gz && test -L /opt\nENTRYPOINT [\"/init\"]",
		map[string]string{"overlay.tar.gz": string(archive), "run": contenv("exec sleep 1000")})
	harness.Run(t, with(options(image), nil, "sh", "-c", showsOurTree)).Prints("true\noriginal\noriginal")
}
