package egress

import (
	"context"
	"net"
	"sync"

	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/settings"
)

// Handover is an allowed connection to a host that gets secrets.
type Handover struct {
	// Conn is the sandbox's side, from its first byte.
	Conn   net.Conn
	Target rules.Target
	// TLS says that Conn begins with a hello whose server name has been checked. Otherwise it carries plain HTTP/1.
	TLS bool
	// Settings returns those in force. It is cheap enough to call for each request.
	Settings func() (settings.Settings, error)
	// Dial connects to Target under the rules. It reports a *RefusalError to the command itself.
	Dial func(context.Context) (net.Conn, error)
	// Notify gives a notice to the command that made the connection.
	Notify func(line string)
}

// Interceptor serves a Handover until either side or ctx ends. The relay then closes Conn and all that Dial made.
type Interceptor func(context.Context, Handover)

// intercepts reports whether connections of this kind to a target are handed over.
func (c *connection) intercepts(t rules.Target, overTLS bool) bool {
	s, err := c.settings()
	return err == nil && c.config.Intercept != nil && len(s.Egress.Policy().SecretsFor(t, overTLS)) > 0
}

func (c *connection) handOver(conn net.Conn, t rules.Target, overTLS bool) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer c.track(&grant{target: t, revoke: c.cancel})()
	var refused sync.Once
	c.config.Intercept(ctx, Handover{
		Conn: conn, Target: t, TLS: overTLS, Settings: c.settings, Notify: c.notify,
		Dial: func(dialling context.Context) (net.Conn, error) {
			up, err := c.dial(dialling, t, false)
			if err != nil {
				if isRefusal(err) {
					refused.Do(func() { c.notify(err.Error()) })
				}
				return nil, err
			}
			up.closeWith(ctx)
			return up, nil
		},
	})
}

// handOverPipe returns a connection to the interceptor, which stands in for one to the host.
func (c *connection) handOverPipe(t rules.Target, overTLS bool) net.Conn {
	ours, theirs := net.Pipe()
	context.AfterFunc(c.ctx, func() { ours.Close() })
	c.workers.Go(func() {
		defer theirs.Close()
		c.handOver(theirs, t, overTLS)
	})
	return ours
}
