//go:build e2e

package install

import (
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/e2e/harness"
)

// A snap and Docker Desktop cannot run here, so a script answers for the engine. e2e/platforms has the real ones.
const answeringDocker = `#!/bin/sh
case $* in
info*) echo "$INFO" ;;
context*) echo "$ADDRESS" ;;
'compose config') printf '%s\n' "$CONFIG" ;;
'compose up'*) echo "socket=$HERMES_DOCKER_SOCKET no-new-privileges=$HERMES_NO_NEW_PRIVILEGES." ;;
inspect*Health*) echo 'running, healthy' ;;
esac
`

func TestMakeUpFitsTheEngineAndMakesTheDataFolder(t *testing.T) {
	t.Parallel()
	host, err := os.Hostname()
	harness.Must(t, err)
	const usual = "unix:///var/run/docker.sock"
	composeV1 := func(data string) string { return "    - " + data + ":/opt/data:rw" }
	composeV2 := func(data string) string { return "        source: " + data + "\n        target: /opt/data" }
	for name, c := range map[string]struct {
		info, address string
		config        func(data string) string
		want          string
	}{
		"Compose 1.29":   {host + " /var/lib/docker", usual, composeV1, "socket= no-new-privileges=."},
		"rootless":       {host + " /home/u/docker", "unix:///run/user/7/docker.sock", composeV2, "socket=/run/user/7/docker.sock no-new-privileges=."},
		"snap":           {host + " /var/snap/docker/common/var-lib-docker", usual, composeV2, "socket= no-new-privileges=false."},
		"Docker Desktop": {"docker-desktop /var/lib/docker", "unix:///home/u/.docker/desktop/docker.sock", composeV2, "socket= no-new-privileges=."},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			data := filepath.Join(dir, "my data")
			harness.WriteFile(t, filepath.Join(dir, "docker"), answeringDocker)
			harness.Command(t, nil, "env", "-i", "PATH="+dir+":/usr/bin:/bin", "INFO="+c.info, "ADDRESS="+c.address, "CONFIG="+c.config(data),
				filepath.Join(harness.Root(), "scripts", "up")).Exits(0).Says(c.want)
			harness.Command(t, nil, "test", "-d", data).OK()
		})
	}
}
