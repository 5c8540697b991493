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

// firstRead tells when its reader is first asked for bytes, which client-go does once it is connected.
type firstRead struct {
	io.Reader
	tell func()
}

func (r firstRead) Read(p []byte) (int, error) {
	r.tell()
	return r.Reader.Read(p)
}

// attach connects the call's stream to `sandboxd attach`. ended gets why that is over.
func (c *call) attach(ctx context.Context, pod *corev1.Pod) (ended <-chan error, err error) {
	connected, done := make(chan struct{}), make(chan error, 1)
	ctx, cancel := context.WithCancelCause(ctx)
	timeout := time.AfterFunc(requestTimeout, func() { cancel(errTimeout) })
	defer timeout.Stop()
	go func() {
		defer cancel(nil)
		done <- c.exec(ctx, pod, sandboxContainer, firstRead{c.stream, sync.OnceFunc(func() { close(connected) })}, c.stream, sandbox.SandboxdPath, "attach")
	}()
	select {
	case <-connected:
	case err := <-done:
		select {
		case <-connected: // The stream has been read from, so it cannot serve a second try.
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
