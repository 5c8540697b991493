package docker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/sshclient"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/shellquote"
)

// tunnel reaches the engine of DOCKER_HOST=ssh://USER@HOST[:PORT][/SOCKET].
type tunnel struct {
	*sshclient.Client
	socket string // empty for the usual one
}

// tunnelTo returns the tunnel for DOCKER_HOST, with the key of terminal.ssh_key.
func (b *Backend) tunnelTo(host string) (*tunnel, error) {
	s, _ := settings.LoadPartly(b.opts.Home) // Another key's mistake is for a command to report.
	target, socket, err := sshclient.FromURL(host, sshclient.KeyOf(s))
	if err != nil {
		return nil, sandbox.Errorf(sandbox.CodeNoEngine, "cannot use DOCKER_HOST: %w", err)
	}
	config := sshclient.Config{Target: target, Volume: b.opts.Volume, Home: b.opts.Home, Isolated: isIsolated()}
	return &tunnel{Client: sshclient.New(config), socket: socket}, nil
}

func (t *tunnel) options() []client.Opt {
	transport := &http.Transport{DialContext: t.dial, IdleConnTimeout: 30 * time.Second}
	return []client.Opt{
		client.WithHost("ssh://" + t.Address()), client.WithAPIVersionNegotiation(),
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
	}
}

// dial has sshd open the engine's socket, which needs nothing else on the machine. Where it will not, the
// machine's docker command is asked, as the docker CLI would: it also knows of a rootless engine.
func (t *tunnel) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	socket := cmp.Or(t.socket, "/var/run/docker.sock")
	stream, err := t.DialUnix(ctx, socket)
	if sshclient.IsDenied(err) {
		command := "exec docker system dial-stdio"
		if t.socket != "" {
			command = "exec docker --host " + shellquote.Word("unix://"+socket) + " system dial-stdio"
		}
		problem := fmt.Sprintf("sshd does not open %s for %s, and there is no docker command to do it", socket, t.User)
		stream, err = t.Start(ctx, "command -v docker >/dev/null || { echo "+shellquote.Word(problem)+" >&2; exit 1; }; "+command)
	}
	if err != nil {
		return nil, err
	}
	return stream, nil
}

// enter logs in before a call's own timeouts begin, since a login takes many trips on a slow link.
// After a failure it reads the settings again, for the key may have been corrected.
func (e *engine) enter(ctx context.Context, c *client.Client) error {
	e.mu.Lock()
	t := e.tunnel
	e.mu.Unlock()
	if t == nil {
		return nil
	}
	err := t.Connect(ctx)
	if sandbox.CodeOf(err) == sandbox.CodeNoEngine {
		e.forget(c)
	}
	return err
}

// recall keeps a gateway's checks of its health from logging in every few seconds with a key that is refused.
func (e *engine) recall() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.tunnel == nil {
		return nil
	}
	return e.tunnel.Recall(0)
}
