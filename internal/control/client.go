package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/paths"
)

// ErrDown means that no supervisor listens on the control socket.
var ErrDown = errors.New("the supervisor is not running")

// Client calls the control API. A refusal comes back as an *Error.
type Client struct {
	socket string
	http   *http.Client
}

// NewClient returns a client for the socket at this path. It connects on first use.
func NewClient(socket string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		// A socket that nobody listens on was left by a kill; the next boot may be replacing it now.
		conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
		stale := errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.EAGAIN)
		for deadline := time.Now().Add(time.Second); stale && err != nil && time.Now().Before(deadline); {
			time.Sleep(20 * time.Millisecond)
			conn, err = new(net.Dialer).DialContext(ctx, "unix", socket)
		}
		return conn, err
	}
	return &Client{socket: socket, http: &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
}

// Status returns the supervisor's status, with every service in name order.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "/v1/status")
}

// Health says whether all that is wanted up is up and healthy.
func (c *Client) Health(ctx context.Context) (Health, error) {
	return call[Health](ctx, c, http.MethodGet, "/v1/health")
}

// Service returns one service's status.
func (c *Client) Service(ctx context.Context, name string) (Service, error) {
	return call[Service](ctx, c, http.MethodGet, servicePath(name))
}

// Do asks for an action and, with wait, for its result. On a gateway it records the intent first.
func (c *Client) Do(ctx context.Context, name string, action Action, wait bool) (Service, error) {
	return call[Service](ctx, c, http.MethodPost, fmt.Sprintf("%s/%s?wait=%t", servicePath(name), action, wait))
}

// Signal sends a signal, by name or number, to a service's main process.
func (c *Client) Signal(ctx context.Context, name, signal string) (Service, error) {
	return call[Service](ctx, c, http.MethodPost, servicePath(name)+"/signal?signal="+url.QueryEscape(signal))
}

// Terminate sends TERM to a service's main process. The exit that follows is a restart, and no crash.
func (c *Client) Terminate(ctx context.Context, name string) (Service, error) {
	return call[Service](ctx, c, http.MethodPost, servicePath(name)+"/signal?signal=TERM&restart=true")
}

// Exits returns a service's recent exits, the oldest first.
func (c *Client) Exits(ctx context.Context, name string) ([]Exit, error) {
	answer, err := call[Exits](ctx, c, http.MethodGet, servicePath(name)+"/exits")
	return answer.Exits, err
}

// ClearExits makes the supervisor forget them.
func (c *Client) ClearExits(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, servicePath(name)+"/exits")
	return err
}

// Reload reads the configuration again and returns the status after applying it.
func (c *Client) Reload(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodPost, "/v1/reload")
}

// Shutdown stops every service and ends the supervisor, with this exit code.
func (c *Client) Shutdown(ctx context.Context, code int) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, fmt.Sprintf("/v1/shutdown?code=%d", code))
	return err
}

// Events passes the recent events to each, and with follow the later ones too, until ctx ends.
func (c *Client) Events(ctx context.Context, follow bool, each func(Event) error) error {
	body, err := c.open(ctx, http.MethodGet, fmt.Sprintf("/v1/events?follow=%t", follow))
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := json.NewDecoder(body); ; {
		var event Event
		if err := lines.Decode(&event); errors.Is(err, io.EOF) || ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return fmt.Errorf("the supervisor's events broke off: %w", err)
		}
		if err := each(event); err != nil {
			return err
		}
	}
}

// ScanProfiles registers new profile folders now, down, and unregisters those that are gone.
func (c *Client) ScanProfiles(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, "/v1/profiles/scan")
	return err
}

// HoldProfile takes a profile, which need not exist, out of the supervisor's hands so that its
// folder can be moved: the gateway is stopped and unregistered, its log closed, its intent left
// as it was, and other operations on it wait. On release, or when the caller dies, the folder
// that then has this name is registered and its intent followed.
func (c *Client) HoldProfile(ctx context.Context, profile string) (release func(), err error) {
	body, err := c.open(ctx, http.MethodPost, "/v1/profiles/"+url.PathEscape(profile)+"/hold")
	if err != nil {
		return nil, err
	}
	return func() {
		_ = body.Close()
		// This is answered once the supervisor has the profile back, whether or not it exists.
		_, _ = c.Service(context.WithoutCancel(ctx), paths.GatewayService(profile))
	}, nil
}

// Reach has a profile's agent try what it is kept from, and returns what it could reach.
func (c *Client) Reach(ctx context.Context, profile string) ([]string, error) {
	answer, err := call[Lines](ctx, c, http.MethodPost, "/v1/profiles/"+url.PathEscape(profile)+"/reach")
	return answer.Lines, err
}

func servicePath(name string) string { return "/v1/services/" + url.PathEscape(name) }

func call[T Status | Health | Problems | SandboxServer | Service | Lines | Exits | struct{}](ctx context.Context, c *Client, method, path string) (T, error) {
	var answer T
	body, err := c.open(ctx, method, path)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("cannot read the supervisor's answer: %w", err)
	}
	return answer, nil
}

func (c *Client) open(ctx context.Context, method, path string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://supervisor"+path, nil)
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	switch {
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ECONNREFUSED):
		fix := "run this in the running container (docker exec)"
		if _, onHost := paths.FindInstall(); onHost {
			fix = "start hermes-supervisor (as a service: systemctl start hermes-supervisor)"
		}
		return nil, fmt.Errorf("%w: nothing listens at %s; %s, or set SUPERVISOR_RUN_DIR", ErrDown, c.socket, fix)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("no permission to use %s; run this as root or as the service user", c.socket)
	case err != nil:
		return nil, fmt.Errorf("the supervisor did not answer at %s: %w", c.socket, errors.Unwrap(err))
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	refusal := new(Error)
	if err := json.NewDecoder(resp.Body).Decode(refusal); err != nil {
		return nil, fmt.Errorf("the supervisor answered %s", resp.Status)
	}
	return nil, refusal
}
