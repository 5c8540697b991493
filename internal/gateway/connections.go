package gateway

import (
	"context"
	"time"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/ops"
)

const (
	// maxPortConnections is how many connections into its sandboxes a gateway holds at once. It leaves
	// half of maxConnections to the rest of the API.
	maxPortConnections = maxConnections / 2
	// connectionWait lets a page that asks for more files than that at once still load.
	connectionWait = 5 * time.Second
)

// connection serves a call that may last for days: it takes no command's slot, and ends when the gateway stops.
func (l *limiter) connection(ctx context.Context, call ops.Call, streams sandbox.Streams) (ops.Answer, error) {
	select {
	case l.connections <- struct{}{}:
		defer func() { <-l.connections }()
	case <-ctx.Done():
		return ops.Answer{}, ctx.Err()
	case <-l.open.Done():
		return ops.Answer{}, errStopping()
	case <-time.After(connectionWait):
		return ops.Answer{}, sandbox.Errorf(httpapi.CodeTooManyConnections, "the gateway is at its limit of %d connections to ports; close some, and try again", maxPortConnections)
	}
	return l.wait(ctx, call, streams)
}

// deadlineWriter is an output whose blocked write can be ended.
type deadlineWriter interface{ SetWriteDeadline(time.Time) error }

// dropStalledAtStop keeps a client that does not read from holding up the drain, until release is called.
func (l *limiter) dropStalledAtStop(streams sandbox.Streams) (release func() bool) {
	return context.AfterFunc(l.open, func() {
		if out, ok := streams.Stdout.(deadlineWriter); ok {
			_ = out.SetWriteDeadline(time.Now().Add(flushTime)) // It fails only if the client has left.
		}
	})
}

// linkAddress is where links are served.
func (s *server) linkAddress() (string, error) {
	if address := s.tcp.address(); address != "" {
		return address, nil
	}
	v := s.variables
	return "", sandbox.Errorf(sandbox.CodeNoListener, "links are served on the API's TCP port, which is not open; in %s set %sENABLED=true, %s=0.0.0.0 and %s, "+
		"and publish the container's port %s (%s)", s.Profile.EnvFile(), v.prefix, v.Host(), v.Key(), v.defaultPort, v.Port())
}
