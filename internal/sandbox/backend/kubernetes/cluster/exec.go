package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"hermes-supervisor/internal/sandbox"
)

// excerpt keeps the beginning of a container's output, which is not trusted to end.
type excerpt struct {
	mu   sync.Mutex
	kept []byte
}

func (e *excerpt) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.kept = append(e.kept, p[:min(len(p), maxQuoted-len(e.kept))]...)
	return len(p), nil
}

func (e *excerpt) String() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return string(e.kept)
}

// exec runs a program in a container until it ends. An error quotes its stderr.
func (c *client) exec(ctx context.Context, pod *corev1.Pod, container string, stdin io.Reader, stdout io.Writer, argv ...string) error {
	r := c.at(http.MethodPost, pods, pod.Name, "exec").Param("container", container).
		Param("stdin", strconv.FormatBool(stdin != nil)).Param("stdout", "true").Param("stderr", "true")
	for _, arg := range argv {
		r.Param("command", arg)
	}
	// As for kubectl: WebSocket passes through proxies, and SPDY is for a cluster before 1.30.
	websocket, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, r.URL().String())
	spdy, otherErr := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, r.URL())
	if err := errors.Join(err, otherErr); err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err != nil {
		return err
	}
	var stderr excerpt
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
	if said := strings.TrimSpace(stderr.String()); err != nil && said != "" {
		return fmt.Errorf("%w, after %q", err, said)
	}
	return err
}

// run runs a short program, and returns its output.
func (c *client) run(ctx context.Context, pod *corev1.Pod, container string, stdin io.Reader, argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var stdout excerpt
	err := c.exec(ctx, pod, container, stdin, &stdout, argv...)
	return stdout.String(), err
}

// gate holds a stream's input back until there has been output, as sandboxd speaks first. A try that
// fails before then has not touched the stream, which can so serve the next.
type gate struct {
	stream io.ReadWriter
	open   func()
	opened <-chan struct{}
	ended  <-chan struct{}
}

func (g gate) Read(p []byte) (int, error) {
	select {
	case <-g.opened:
		return g.stream.Read(p)
	case <-g.ended:
		return 0, io.EOF
	}
}

func (g gate) Write(p []byte) (int, error) {
	g.open()
	return g.stream.Write(p)
}

// greetingTimeout allows for a node that is too busy to start a process at once.
const greetingTimeout = time.Minute

// attach connects the call's stream to `sandboxd attach`, and returns once that speaks. ended gets why it is over.
func (c *call) attach(ctx context.Context, pod *corev1.Pod) (ended <-chan error, err error) {
	opened, done := make(chan struct{}), make(chan error, 1)
	ctx, cancel := context.WithCancel(ctx)
	stream := gate{stream: c.stream, open: sync.OnceFunc(func() { close(opened) }), opened: opened, ended: ctx.Done()}
	go func() {
		defer cancel()
		done <- c.exec(ctx, pod, sandboxContainer, stream, stream, sandbox.SandboxdPath, "attach")
	}()
	select {
	case <-opened:
	case <-time.After(greetingTimeout):
		cancel()
		return nil, fmt.Errorf("sandboxd did not answer within %s", greetingTimeout)
	case err := <-done:
		select {
		case <-opened:
			done <- err
		default:
			return nil, cmp.Or(err, io.EOF)
		}
	}
	return done, nil
}

// releaseScript ends the wait of a container that runs awaitReady.
const releaseScript = `: >` + readyFile

// copyScript takes sandboxd's size. A stream that broke off may look like one that ended.
const copyScript = `cd ` + sandbox.SandboxdDir + ` && cat >new.$$ && [ $(wc -c <new.$$) = $1 ] && chmod 755 new.$$ && mv -f new.$$ sandboxd`

// copySandboxd needs only a shell's usual tools in the image, and no second image.
func (c *call) copySandboxd(ctx context.Context, pod *corev1.Pod, container string, release bool) error {
	program, err := os.Open(c.Sandboxd)
	if err != nil {
		return fmt.Errorf("%w: cannot read sandboxd, which must lie beside this program: %w", errHopeless, err)
	}
	defer program.Close()
	info, err := program.Stat()
	if err != nil {
		return err
	}
	script := copyScript
	if release {
		script += " && " + releaseScript
	}
	if _, err := c.run(ctx, pod, container, program, "sh", "-c", script, "sh", strconv.FormatInt(info.Size(), 10)); err != nil {
		return fmt.Errorf("cannot copy sandboxd into the pod %s/%s: %w", c.namespace, pod.Name, err)
	}
	return nil
}
