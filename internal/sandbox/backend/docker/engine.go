package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"

	"hermes-supervisor/internal/sandbox"
)

const (
	oldestAPI = "1.41"

	// An engine that is silent for pingTimeout is hung. While a call is slow, it is pinged every
	// pingInterval, so a hung engine is known in seconds and a busy one still gets its time.
	pingTimeout  = 4 * time.Second
	pingInterval = 500 * time.Millisecond
	// A ping shows only that the engine's server is up, so from emptyListInterval on it is also asked for
	// an empty list, which waits for no container.
	emptyListTimeout  = 7 * time.Second
	emptyListInterval = time.Second

	// The timeouts of a call to an engine that does answer both.
	queryTimeout   = 9 * time.Second
	inspectTimeout = 45 * time.Second
	changeTimeout  = 2 * time.Minute
	noTimeout      = 24 * time.Hour
)

var errNoAnswer = errors.New("no answer")

// engine is the Docker client, with deadlines and errors that say what to do.
type engine struct {
	variable func(name string) string
	// check, if set, says why the variables cannot be relied on.
	check    func() error
	tunnelTo func(host string) (*tunnel, error)

	mu     sync.Mutex
	client *client.Client
	// tunnel is that of the latest client, if it has one.
	tunnel *tunnel
}

func (e *engine) host() string {
	return strings.TrimSpace(cmp.Or(e.variable("DOCKER_HOST"), client.DefaultDockerHost))
}

func (e *engine) usesTLS() bool {
	return e.variable("DOCKER_CERT_PATH")+e.variable("DOCKER_TLS_VERIFY")+e.variable("DOCKER_TLS") != ""
}

func (e *engine) open() (*client.Client, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.client != nil {
		return e.client, nil
	}
	if e.check != nil {
		if err := e.check(); err != nil {
			return nil, err
		}
	}
	host := e.host()
	tcp := strings.HasPrefix(host, "tcp://")
	options := []client.Opt{client.WithHost(host), client.WithAPIVersionNegotiation()}
	e.tunnel = nil
	if strings.HasPrefix(host, "ssh://") {
		var err error
		if e.tunnel, err = e.tunnelTo(host); err != nil {
			return nil, err
		}
		options = e.tunnel.options()
	} else if !tcp && !strings.HasPrefix(host, "unix://") {
		return nil, sandbox.Errorf(sandbox.CodeNoEngine, "DOCKER_HOST must start with unix://, tcp:// or ssh://, as in %s", client.DefaultDockerHost)
	}
	if tcp && e.usesTLS() {
		dir := cmp.Or(e.variable("DOCKER_CERT_PATH"), e.variable("DOCKER_CONFIG"), filepath.Join(os.Getenv("HOME"), ".docker"))
		options = append(options, client.WithTLSClientConfig(
			filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")))
	}
	made, err := client.NewClientWithOpts(options...)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.CodeNoEngine, "cannot reach Docker at %s: %w; check DOCKER_HOST and, for TLS, that "+
			"DOCKER_CERT_PATH holds ca.pem, cert.pem and key.pem, readable by uid %d", host, err, os.Getuid())
	}
	e.client = made
	return made, nil
}

// forget drops a client whose engine was lost: it may come back with another version or certificate.
func (e *engine) forget(c *client.Client) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.client == c {
		if e.client = nil; e.tunnel != nil {
			e.tunnel.Close()
		}
	}
	_ = c.Close() // It only closes idle connections.
}

// do runs a call. An error is the context's, CodeNoEngine, or the engine's own answer.
func (e *engine) do(ctx context.Context, timeout time.Duration, request func(context.Context, *client.Client) error) error {
	c, err := e.open()
	if err == nil {
		err = e.enter(ctx, c)
	}
	if err != nil {
		return err
	}
	watched, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer time.AfterFunc(timeout, func() { stop(errNoAnswer) }).Stop()
	for _, p := range []probe{{pingInterval, pingTimeout, sendPing}, {emptyListInterval, emptyListTimeout, listNothing}} {
		defer time.AfterFunc(p.interval, func() { p.watch(watched, c, stop) }).Stop()
	}
	switch err = request(watched, c); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case watched.Err() != nil:
		err = context.Cause(watched)
	// With our context alive, a cancellation is another request's, which closed a connection that we had taken over.
	case !client.IsErrConnectionFailed(err) && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, errNoAnswer):
		return err
	}
	e.forget(c)
	return sandbox.Errorf(sandbox.CodeNoEngine, "cannot reach Docker at %s: %w",
		strings.TrimPrefix(c.DaemonHost(), "unix://"), diagnose(c.DaemonHost(), err))
}

// call is do for a call with a result.
func call[T any](ctx context.Context, e *engine, timeout time.Duration, request func(context.Context, *client.Client) (T, error)) (T, error) {
	var result T
	err := e.do(ctx, timeout, func(ctx context.Context, c *client.Client) (err error) {
		result, err = request(ctx, c)
		return err
	})
	return result, err
}

func (e *engine) ping(ctx context.Context) error {
	err := e.do(ctx, pingTimeout, func(ctx context.Context, c *client.Client) error {
		reply, err := c.Ping(ctx)
		if err != nil {
			return err
		}
		if reply.APIVersion == "" || versions.LessThan(reply.APIVersion, oldestAPI) {
			return fmt.Errorf("it speaks API %q; %s (Docker 20.10) or later is needed", reply.APIVersion, oldestAPI)
		}
		c.NegotiateAPIVersionPing(reply)
		return nil
	})
	if err != nil && !unanswered(err) {
		return sandbox.Errorf(sandbox.CodeNoEngine, "cannot use the Docker engine: %w", err)
	}
	return err
}

func (e *engine) close() {
	e.mu.Lock()
	c := e.client
	e.mu.Unlock()
	if c != nil {
		e.forget(c)
	}
}
