package supervisor

import (
	"cmp"
	"net"
	"os"

	"hermes-supervisor/internal/sys/paths"
)

// prepareHost gives an installed copy's services the PATH that the image gives them: our `hermes`
// first, whatever else has that name. It returns the socket at which systemd waits for the readiness notice, if it does.
func prepareHost() (readySocket string) {
	install, ok := paths.FindInstall()
	if !ok {
		return ""
	}
	readySocket = os.Getenv("NOTIFY_SOCKET")
	// Neither call fails on a valid name.
	_ = os.Unsetenv("NOTIFY_SOCKET")
	_ = os.Setenv("PATH", install.Commands()+":"+cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin"))
	return readySocket
}

// reportReady lets `systemctl start` return, now that commands will be answered.
func (s *supervisor) reportReady() {
	if s.readySocket == "" {
		return
	}
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: s.readySocket, Net: "unixgram"})
	if err == nil {
		defer conn.Close()
		_, err = conn.Write([]byte("READY=1"))
	}
	if err != nil {
		s.log.Warn().Err(err).Msg("cannot tell systemd that the supervisor is ready")
	}
}
