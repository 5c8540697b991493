//go:build e2e

package s6

import (
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// One container has all that scripts count on finding under s6-overlay.
func TestWhatScriptsExpectOfS6Overlay(t *testing.T) {
	t.Parallel()
	const sources, results = "package/admin/s6-overlay-3.2.0.0/etc/s6-rc/sources/", "/run/s6-linux-init-container-results/exitcode"
	const ownName = `set -- $(tr '\0' ' ' </proc/$PPID/cmdline); test "$1" = s6-supervise && echo "I am $2 of $# words"`
	image := swapped(t, harness.DebianImage(t), "", tree{
		sources + "early/type": "oneshot", sources + "early/up": "echo early ran", sources + "legacy-cont-init/dependencies.d/early": "",
		"etc/cont-init.d/first":       sh("echo the code is $(cat " + results + ")"),
		"etc/services.d/named/run":    sh(". /etc/names.sh; exec sleep 1000"),
		"etc/services.d/named/finish": sh(`echo "named ended with $1 $2"`),
		"etc/names.sh":                ownName,
		"etc/services.d/shell/run":    sh("/etc/worker; true"),
		"etc/worker":                  sh("trap 'sleep 0.3; echo worker cleaned up; exit' TERM; echo worker runs; while :; do sleep 0.1; done"),
		"etc/services.d/app/run":      sh("exec sleep 1000"),
		"etc/services.d/app/finish":   sh(`set -e; code=$(cat ` + results + `); test "$code" != 0 || echo $((128 + $2)) >` + results + "; exec poweroff"),
		"etc/cont-finish.d/last":      sh("echo last sees $(cat " + results + ")"),
	})
	c := harness.Start(t, options(image))
	c.WaitLog(t, "I am named of 2 words")
	c.WaitLog(t, "worker runs")
	c.Exec(t, "s6-svc", "-wD", "-O1", "/run/service/named").OK()
	c.Sh(t, "cd /run/service; s6-svdt named | cut -d' ' -f2-; s6-svdt -s named | cut -d' ' -f2-; s6-svdt-clear named; s6-svdt named").Prints("signal SIGUSR1\nsignal 10")
	c.Exec(t, "s6-svc", "-k", "/run/service/app")
	if code := c.Wait(t); code != 137 {
		t.Errorf("exit code %d", code)
	}
	inOrder(t, c.Logs(t).Stdout, "early ran", "the code is 0", "named ended with 256 10", "worker cleaned up", "last sees 137")

	harness.Run(t, with(options(image), []string{"--user", "1000:1001"}, "--check")).Exits(0).Says("--tmpfs /run:exec,uid=1000,gid=1001")
}

func TestAnImageWithNoFoldersHearsNothingOfWhoOwnsRun(t *testing.T) {
	t.Parallel()
	image := swapped(t, harness.BusyboxImage(t), "", tree{})
	got := harness.Run(t, with(options(image), []string{"--user", "1000", "--tmpfs", "/run:mode=1777"}, "echo", "ran")).Exits(0).Says("ran")
	if strings.Contains(got.Stdout+got.Stderr, "scripts may expect") {
		t.Error(got)
	}
}

func TestABootAsAnotherUserGivesTheFlagForRunOnce(t *testing.T) {
	t.Parallel()
	image := swapped(t, harness.BusyboxImage(t), "", tree{"etc/cont-init.d/a": sh("true")})
	got := harness.Run(t, with(options(image), []string{"--user", "1000"}, "true")).Exits(0)
	if strings.Count(got.Stdout+got.Stderr, "--tmpfs /run:exec,uid=1000") != 1 {
		t.Error(got)
	}
}

func TestBusyBoxPoweroffStopsTheContainer(t *testing.T) {
	t.Parallel()
	image := swapped(t, harness.BusyboxImage(t), "", tree{"etc/services.d/a/run": sh("kill -USR2 1; exec sleep 1000")})
	harness.Run(t, options(image)).Exits(0).Says("it got signal USR2")
}
