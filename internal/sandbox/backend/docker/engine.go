package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/dotenv"
)

const (
	oldestAPI = "1.41"

	// An engine that is silent for pingLimit is hung. While a call is slow, it is pinged every
	// pingEvery, so a hung engine is known in seconds and a busy one still gets its time.
	pingLimit = 4 * time.Second
	pingEvery = 500 * time.Millisecond
	// A ping shows only that the engine's server is up, so from lookEvery on it is also asked for
	// an empty list, which waits for no container.
	emptyListLimit = 7 * time.Second
	lookEvery      = time.Second

	// The limits for a call to an engine that does answer both.
	lookLimit   = 9 * time.Second
	settleLimit = 45 * time.Second
	changeLimit = 2 * time.Minute
	noLimit     = 24 * time.Hour
)

var errSilent = errors.New("no answer")

// engine is the Docker client, with deadlines and errors that say what to do.
type engine struct {
	variable func(name string) string

	mu     sync.Mutex
	client *client.Client
}

// variable reads the Docker client's variables as all others are read: the environment, then .env.
func (b *Backend) variable(name string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	values, _ := dotenv.Load(filepath.Join(b.opts.Home, ".env")) // reading the settings reports a broken file
	return values[name]
}

func (e *engine) host() string {
	return strings.TrimSpace(cmp.Or(e.variable("DOCKER_HOST"), client.DefaultDockerHost))
}

func (e *engine) open() (*client.Client, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.client != nil {
		return e.client, nil
	}
	host := e.host()
	tcp := strings.HasPrefix(host, "tcp://")
	if !tcp && !strings.HasPrefix(host, "unix://") {
		return nil, sandbox.Errorf(sandbox.CodeNoEngine, "DOCKER_HOST must start with unix:// or tcp://, as in %s", client.DefaultDockerHost)
	}
	options := []client.Opt{client.WithHost(host), client.WithAPIVersionNegotiation()}
	if certs := e.variable("DOCKER_CERT_PATH"); tcp && certs+e.variable("DOCKER_TLS_VERIFY")+e.variable("DOCKER_TLS") != "" {
		dir := cmp.Or(certs, e.variable("DOCKER_CONFIG"), filepath.Join(os.Getenv("HOME"), ".docker"))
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
		e.client = nil
	}
	_ = c.Close() // It only closes idle connections.
}

// do runs a call. An error is the context's, CodeNoEngine, or the engine's own answer.
func (e *engine) do(ctx context.Context, limit time.Duration, call func(context.Context, *client.Client) error) error {
	c, err := e.open()
	if err != nil {
		return err
	}
	watched, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer time.AfterFunc(limit, func() { stop(errSilent) }).Stop()
	for _, p := range []probe{{pingEvery, pingLimit, sendPing}, {lookEvery, emptyListLimit, listNothing}} {
		defer time.AfterFunc(p.every, func() { p.watch(watched, c, stop) }).Stop()
	}
	switch err = call(watched, c); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case watched.Err() != nil:
		err = context.Cause(watched)
	// With our context alive, a cancellation is another request's, which closed a connection that we had taken over.
	case !client.IsErrConnectionFailed(err) && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, errSilent):
		return err
	}
	e.forget(c)
	return sandbox.Errorf(sandbox.CodeNoEngine, "cannot reach Docker at %s: %w",
		strings.TrimPrefix(c.DaemonHost(), "unix://"), diagnose(c.DaemonHost(), err))
}

// ask is do for a call with a result.
func ask[T any](ctx context.Context, e *engine, limit time.Duration, call func(context.Context, *client.Client) (T, error)) (T, error) {
	var result T
	err := e.do(ctx, limit, func(ctx context.Context, c *client.Client) (err error) {
		result, err = call(ctx, c)
		return err
	})
	return result, err
}

// probe is a question that a working engine answers quickly, however busy. A refusal is an
// answer; the call itself finds out what it means.
type probe struct {
	every, limit time.Duration
	send         func(context.Context, *client.Client)
}

func sendPing(ctx context.Context, c *client.Client) { _, _ = c.Ping(ctx) }

func listNothing(ctx context.Context, c *client.Client) {
	_, _ = listContainers(ctx, c, container.ListOptions{Filters: filters.NewArgs(filters.Arg("id", strings.Repeat("0", 64)))})
}

// watch asks until ctx ends, and ends it when the engine falls silent.
func (p probe) watch(ctx context.Context, c *client.Client, stop context.CancelCauseFunc) {
	for {
		silent := time.AfterFunc(p.limit, func() { stop(errSilent) })
		// Cancelling a probe just as it ends would close its connection under the next request.
		asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*p.limit)
		p.send(asking, c)
		cancel()
		silent.Stop()
		select {
		case <-ctx.Done():
			return
		case <-time.After(p.every):
		}
	}
}

func (e *engine) ping(ctx context.Context) error {
	err := e.do(ctx, pingLimit, func(ctx context.Context, c *client.Client) error {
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

// unanswered reports whether err says nothing about the container: no decision may rest on it.
func unanswered(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || sandbox.CodeOf(err) == sandbox.CodeNoEngine
}

// failed says what the engine refused to do, and its reason.
func failed(what string, err error) error {
	if _, worded := errors.AsType[*sandbox.Error](err); err == nil || worded || unanswered(err) {
		return err
	}
	return mark(sandbox.Errorf(sandbox.CodeFailed, "cannot %s: %s", what, reason(err)), err)
}

// mark returns an error that reads as err, and that errors.Is also finds to be kind.
func mark(err, kind error) error { return &marked{err, kind} }

type marked struct{ err, kind error }

func (m *marked) Error() string   { return m.err.Error() }
func (m *marked) Unwrap() []error { return []error{m.err, m.kind} }

func reason(err error) string {
	return strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "Error response from daemon: ")), " ")
}

// diagnose gives the cause of a failed connection, and the fix. The client's own errors do not
// tell a missing socket from a dead one. For a missing one the result is fs.ErrNotExist.
func diagnose(host string, err error) error {
	if errors.Is(err, errSilent) {
		return errors.New("it is not answering; check the engine with `docker info` on its host, and restart it if that hangs too")
	}
	socket, local := strings.CutPrefix(host, "unix://")
	if !local {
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
		join: "this container needs --group-add", start: "start the engine and, if it made a new socket, restart this container",
	}
}

func (e *engine) close() {
	e.mu.Lock()
	c := e.client
	e.mu.Unlock()
	if c != nil {
		e.forget(c)
	}
}
