package docker

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/userns"
)

// diagnose gives the cause of a failed connection, and the fix. The client's own errors do not
// tell a missing socket from a dead one. For a missing one the result is fs.ErrNotExist.
func diagnose(host string, err error) error {
	if errors.Is(err, errNoAnswer) {
		return errors.New("it is not answering; check the engine with `docker info` on its host, and restart it if that hangs too")
	}
	socket, local := strings.CutPrefix(host, "unix://")
	if strings.HasPrefix(host, "ssh://") {
		return errors.New(reason(err) + "; check that the engine runs there, and that the account is in the group docker")
	} else if !local {
		return errors.New(reason(err) + "; check DOCKER_HOST and, for TLS, DOCKER_TLS_VERIFY and DOCKER_CERT_PATH")
	}
	advice := adviceFor(socket)
	var stat unix.Stat_t
	if statErr := unix.Stat(socket, &stat); errors.Is(statErr, fs.ErrNotExist) {
		return mark(errors.New(advice.missing), fs.ErrNotExist)
	} else if statErr == nil && stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return errors.New(advice.notSocket)
	}
	conn, err := net.DialTimeout("unix", socket, time.Second)
	switch {
	case err == nil:
		_ = conn.Close()
		return errors.New("the connection broke, as it does when the engine restarts; try again")
	case errors.Is(err, fs.ErrPermission) && userns.Current().Denial(stat.Uid) != "":
		return errors.New("no permission: " + userns.Current().Denial(stat.Uid))
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission for uid %d; the socket must be writable by its group, and %s %d", os.Getuid(), advice.join, stat.Gid)
	}
	return errors.New("it is not answering (nothing listens there); " + advice.start)
}

// advice is the part of a diagnosis that differs between a container and an install on a host.
type advice struct{ missing, notSocket, join, start string }

func adviceFor(socket string) advice {
	if _, onHost := paths.FindInstall(); onHost {
		const start = "start Docker, or set DOCKER_HOST"
		return advice{
			missing: "there is no such socket; install and " + start, notSocket: "not a socket; " + start,
			join: "the supervisor restarted after adding its user (usermod -aG) to the group", start: start,
		}
	}
	mount := "add -v /var/run/docker.sock:" + socket + " to this container"
	return advice{
		missing: "not mounted; " + mount, notSocket: "not a socket, so the path on the host was wrong or the engine was down; " + mount,
		join:  "this container needs --group-add",
		start: "start the engine and, if it made a new socket, restart this container; with live-restore, " + mountSocketFolder,
	}
}

// mountSocketFolder is the mount that outlasts a restart of the engine, which makes a new socket.
const mountSocketFolder = "mount the socket's folder in place of the socket: -v /var/run:/host/run:ro -e DOCKER_HOST=unix:///host/run/docker.sock"
