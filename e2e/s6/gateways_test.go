//go:build e2e

package s6

import (
	"fmt"
	"regexp"
	"testing"

	"hermes-supervisor/e2e/harness"
)

func TestCommandsWorkOnGateways(t *testing.T) {
	t.Parallel()
	const folder = "/run/service/gateway-coder"
	c := harness.Start(t, harness.Options{})
	c.Hermes(t, "profile", "create", "coder").OK()
	c.Exec(t, "/command/s6-svc", "-wU", "-u", folder).OK()
	line := c.Sh(t, "test -d "+folder+" && /command/s6-svstat "+folder).OK()
	if !regexp.MustCompile(`^up \(pid \d+ pgid \d+\) \d+ seconds.*, ready \d+ seconds$`).MatchString(line) {
		t.Errorf("s6-svstat printed %q", line)
	}
	c.ExecWith(t, []string{"-u", "hermes"}, "/command/s6-svc", "-wD", "-d", "/run/service/gateway-default").OK()

	c.Kill(t)
	c.Start(t)
	c.Sh(t, "/command/s6-svwait -U "+folder+"; /command/s6-svstat -uw /run/service/gateway-default").Prints("false false")
	c.ExecWith(t, []string{"-u", "hermes"}, "/run/s6/basedir/bin/halt").Exits(111).Says("only root")

	t.Run("a scanned folder is root's only if root alone can write it", func(t *testing.T) {
		c.Sh(t, `for name in closed owned open; do
				mkdir -p /srv/$name; printf '#!/bin/sh\necho "$1 runs as $(id -u)"; exec sleep 1000\n' >/srv/$name/run; chmod 755 /srv/$name/run
			done
			cp -a /srv/closed /srv/lent; cp -a /srv/closed /srv/gateway-x; chown 1234 /srv/owned/run; chmod 777 /srv/open
			ln -s /srv/closed /srv/owned /srv/open /srv/gateway-x /run/service/
			/command/s6-setuidgid hermes ln -s /srv/lent /run/service/
			/command/s6-svscanctl -a /run/service`).Exits(0).Says(`"gateway-x" belongs to a profile's gateway`)
		for _, line := range []string{"closed runs as 0\n", "owned runs as 10000", "open runs as 10000", "lent runs as 10000"} {
			c.WaitLog(t, line)
		}
	})
	t.Run("a script that is given away is not started as root again", func(t *testing.T) {
		c.Sh(t, "chown hermes /srv/closed/run").OK()
		c.Hermes(t, "service", "restart", "closed").Exits(1).Says("uid 10000 can now write /srv/closed/run")
		c.Sh(t, "chown root /srv/closed/run").OK()
		c.Hermes(t, "service", "restart", "closed").OK()
	})
	c.Hermes(t, "profile", "delete", "coder", "--yes").OK()
	harness.Eventually(t, "the folder to go", func() bool { return c.Exec(t, "test", "-e", folder).Code == 1 })
}

func TestEachOfManyServicesHasAFolderBeforeTheCommandStarts(t *testing.T) {
	t.Parallel()
	config := "services:\n"
	for i := range 40 {
		config += fmt.Sprintf("  many-%d: {command: [sleep, '1000']}\n", i)
	}
	harness.Run(t, harness.Options{Config: config, Command: []string{"sh", "-c", "ls /run/service | grep -c ^many-"}}).Prints("40")
}

func TestRootsFoldersCannotBeSwappedInARunThatAllMayWrite(t *testing.T) {
	t.Parallel()
	image := harness.Build(t, "FROM "+harness.Image()+"\nCOPY run /etc/services.d/web/\nRUN chmod 777 /run", map[string]string{"run": sh("exec sleep 1000")})
	harness.Run(t, harness.Options{Image: image, Command: []string{
		"sh", "-c", "touch /run/mine && s6-svwait /run/service/web && ! mv /run/s6 /run/old && ! mv /run/hermes /run/old",
	}}).Exits(0)
}

func TestFoldersInTheHermesImage(t *testing.T) {
	t.Parallel()
	image := harness.Build(t, "FROM "+harness.Image()+"\nCOPY root/ /\nRUN chown hermes /etc/services.d/theirs/run", map[string]string{
		"root/etc/cont-init.d/10-seed":             contenv(`hermes service list | grep -c "^gateway-default.*running"; echo "seed as $(id -u)"`),
		"root/etc/services.d/theirs/run":           sh(`echo "theirs as $(id -u)"; exec sleep 1000`),
		"root/" + rc + "dashboard/type":            "longrun",
		"root/" + rc + "dashboard/run":             sh(`echo "their dashboard as $(id -u)"`),
		"root/" + rc + "dashboard/finish":          sh("exit 125"),
		"root/" + rc + "user/contents.d/dashboard": "",
	})
	c := harness.Start(t, harness.Options{Image: image, Config: "services: {dashboard: {command: echo our dashboard, enabled: true}}"})
	c.WaitState(t, "gateway-default", "running")
	c.WaitState(t, "dashboard", "done")
	c.WaitLog(t, "theirs as 10000")
	inOrder(t, c.Logs(t).Stdout, "0", "seed as 0", "their dashboard as 0")
	c.Hermes(t, "health").OK()
	c.Hermes(t, "service", "reload").OK()
	c.WaitState(t, "dashboard", "done")
	lacks(t, c.Logs(t).Says("it runs as hermes, who can write /etc/services.d/theirs/run"), "our dashboard")

	c.WriteConfig(t, "services: {theirs: {command: sleep 1000}}")
	c.Hermes(t, "service", "reload").Exits(1).Says(`"theirs" belongs to /etc/services.d/theirs`)
	c.Exec(t, "/init", "--check").Exits(78).Says(`"theirs" belongs to a service of supervisor.yaml`)
}
