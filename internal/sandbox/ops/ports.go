package ops

import (
	"context"
	"fmt"
	"io"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/wire"
)

// The operations on ports and links.
const (
	Ports       Op = "ports"
	ConnectPort Op = "connect_port"
	Expose      Op = "expose"
	Links       Op = "links"
	Unexpose    Op = "unexpose"
)

// PortCall holds the arguments of those operations.
type PortCall struct {
	Port  int           `json:"port,omitempty"`
	Life  time.Duration `json:"life,omitempty"`
	Token string        `json:"token,omitempty"`
	// Proxied stays in this process, so that no client of the socket can keep a connection off the record.
	Proxied bool `json:"-"`
}

func (c Call) endpoint() sandbox.Endpoint {
	return sandbox.Endpoint{Task: string(c.Task), Port: c.Port.Port, Proxied: c.Port.Proxied}
}

// Ports implements sandbox.Service.
func (h Handler) Ports(ctx context.Context, task string) ([]sandbox.Port, error) {
	a, err := h(ctx, Call{Op: Ports, Task: wire.Exact(task)}, sandbox.Streams{})
	return a.Ports, err
}

func servePorts(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Ports, err = s.Ports(ctx, string(c.Task))
	return a, err
}

// ConnectPort implements sandbox.Service.
func (h Handler) ConnectPort(ctx context.Context, to sandbox.Endpoint, r io.Reader, w io.Writer) error {
	call := Call{Op: ConnectPort, Task: wire.Exact(to.Task), Port: PortCall{Port: to.Port, Proxied: to.Proxied}}
	_, err := h(ctx, call, sandbox.Streams{Stdin: r, Stdout: w})
	return err
}

func serveConnectPort(ctx context.Context, s sandbox.Service, c request) (Answer, error) {
	return Answer{}, s.ConnectPort(ctx, c.endpoint(), c.Stdin, c.Stdout)
}

func describeConnectPort(c Call, _ Answer) audit.Record {
	if c.Port.Proxied {
		return audit.Record{}
	}
	return audit.Record{Kind: audit.Port, Action: "connect", Port: c.Port.Port}
}

// Expose implements sandbox.Service.
func (h Handler) Expose(ctx context.Context, to sandbox.Endpoint, life time.Duration) (sandbox.Link, error) {
	a, err := h(ctx, Call{Op: Expose, Task: wire.Exact(to.Task), Port: PortCall{Port: to.Port, Life: life}}, sandbox.Streams{})
	return a.Link, err
}

func serveExpose(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Link, err = s.Expose(ctx, c.endpoint(), c.Port.Life)
	return a, err
}

func describeExpose(c Call, a Answer) audit.Record {
	r := audit.Record{Kind: audit.Port, Action: "expose", Port: c.Port.Port}
	if !a.Link.ExpiresAt.IsZero() {
		r.Detail = "until " + a.Link.ExpiresAt.Format(time.RFC3339)
	}
	return r
}

// Links implements sandbox.Service.
func (h Handler) Links(ctx context.Context) ([]sandbox.Link, error) {
	a, err := h(ctx, Call{Op: Links}, sandbox.Streams{})
	return a.Links, err
}

func serveLinks(ctx context.Context, s sandbox.Service, _ request) (a Answer, err error) {
	a.Links, err = s.Links(ctx)
	return a, err
}

// Unexpose implements sandbox.Service.
func (h Handler) Unexpose(ctx context.Context, which sandbox.LinkFilter) ([]sandbox.Link, error) {
	call := Call{Op: Unexpose, Task: wire.Exact(which.Task), All: which.All, Port: PortCall{Port: which.Port, Token: which.Token}}
	a, err := h(ctx, call, sandbox.Streams{})
	return a.Links, err
}

func serveUnexpose(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Links, err = s.Unexpose(ctx, sandbox.LinkFilter{Token: c.Port.Token, Task: string(c.Task), Port: c.Port.Port, All: c.All})
	return a, err
}

func describeUnexpose(c Call, a Answer) audit.Record {
	r := audit.Record{Kind: audit.Port, Action: "unexpose", Port: c.Port.Port}
	if len(a.Links) == 1 {
		r.Task, r.Port = a.Links[0].Task, a.Links[0].Port
	} else if len(a.Links) > 1 {
		r.Detail = fmt.Sprintf("%d links", len(a.Links))
	}
	return r
}
