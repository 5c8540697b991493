package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/paths"
)

// gatewayConfig is the image's gateway configuration, with the program's path in place of `hermes`.
const gatewayConfig = `gateway:
  command: [%s, -p, "{profile}", gateway, run, --replace]
  ready: {http: "http://gateway/health", socket: "{socket}"}
  health: {http: "http://gateway/health", socket: "{socket}", interval: 10s}
`

// install is a running copy of our supervisor whose built-in gateways are ready.
type install struct {
	*tree
	// hermes is the path of a link to the shim, which is how users run it.
	hermes   string
	gateways []gateway
}

type gateway struct {
	profile string
	pid     int
	// ready is when it passed its readiness check.
	ready  time.Time
	client *http.Client
}

// volume is a data volume with profiles that are meant to run, and the supervisor's set-up for it.
type volume struct {
	setUp    setUp
	run      paths.RunDir
	hermes   string
	profiles []string
}

func (b *bench) newVolume(ctx context.Context, count int) (v volume, err error) {
	if b.image == "" {
		if b.image, err = output(ctx, os.Environ(), "scripts/stand-in", "debian"); err != nil {
			return v, err
		}
	}
	at, err := b.newDirs()
	if err != nil {
		return v, err
	}
	v.run, v.hermes = paths.RunDir(at.runDir()), filepath.Join(at.ram, "hermes")
	for i := range count {
		v.profiles = append(v.profiles, "agent"+strconv.Itoa(i))
	}
	v.setUp, err = b.ourSetUp(at, fmt.Sprintf(gatewayConfig, v.hermes))
	v.setUp.env = append(v.setUp.env, "TERMINAL_DOCKER_IMAGE="+b.image, "HERMES_ALLOW_ROOT_GATEWAY=1")
	return v, errors.Join(err, makeProfiles(at, v.profiles), os.Symlink(filepath.Join(b.bin, "shim"), v.hermes))
}

// install boots a new volume with count profiles.
func (b *bench) install(ctx context.Context, count int) (*install, error) {
	v, err := b.newVolume(ctx, count)
	if err != nil {
		return nil, err
	}
	return b.bootVolume(ctx, v)
}

func (b *bench) bootVolume(ctx context.Context, v volume) (in *install, err error) {
	in = &install{hermes: v.hermes}
	if in.tree, err = b.start(v.setUp); err != nil {
		return nil, err
	}
	supervisor := control.NewClient(v.run.ControlSocket())
	for _, name := range v.profiles {
		g, err := awaitGateway(ctx, supervisor, v.run, name)
		if err != nil {
			return nil, errors.Join(in.annotate(err), in.close())
		}
		in.gateways = append(in.gateways, g)
	}
	return in, nil
}

func (in *install) close() error {
	for _, g := range in.gateways {
		g.client.CloseIdleConnections()
	}
	_, err := in.end()
	return err
}

func awaitGateway(ctx context.Context, supervisor *control.Client, run paths.RunDir, profile string) (gateway, error) {
	g := gateway{profile: profile, client: &http.Client{Timeout: stepTimeout, Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", run.GatewaySocket(profile))
		},
	}}}
	var service control.Service
	err := eventually(ctx, func() (err error) {
		service, err = supervisor.Service(ctx, paths.GatewayService(profile))
		if err == nil && !service.Up() && service.LastExit == nil {
			err = fmt.Errorf("the gateway of %s is still %s: %s", profile, service.State, service.Reason)
		}
		return err
	})
	if g.pid, g.ready = service.PID, service.Since; err == nil && service.LastExit != nil {
		err = fmt.Errorf("the gateway of %s has ended: %s", profile, service.Reason)
	}
	return g, err
}

// callAPI sends one request to a gateway's API, and decodes the response.
func callAPI[Answer any](ctx context.Context, g gateway, method, route string, body []byte) (answer Answer, err error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://gateway"+route, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := g.client.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode >= http.StatusBadRequest:
		err = fmt.Errorf("%s %s: %s: %s", method, route, response.Status, text)
	case err == nil && len(text) > 0:
		err = json.Unmarshal(text, &answer)
	}
	return answer, err
}

// idleGateways measures each gateway's memory after the supervisor's first health check.
func (b *bench) idleGateways(ctx context.Context) error {
	in, err := b.install(ctx, 20)
	if err != nil {
		return err
	}
	b.attempt(func() error { return b.gatewayMemory(ctx, in) }, "gateway")
	return in.close()
}

func (b *bench) gatewayMemory(ctx context.Context, in *install) error {
	if err := pause(ctx, 15*time.Second); err != nil {
		return err
	}
	for _, g := range in.gateways {
		size, err := pss(g.pid)
		if err != nil {
			return in.annotate(err)
		}
		b.record("gateway", ours, mebibytes(size))
	}
	return in.checkHealth(ctx)
}

func (in *install) checkHealth(ctx context.Context) error {
	for _, g := range in.gateways {
		health, err := callAPI[struct{ Status, Reason string }](ctx, g, http.MethodGet, "/health", nil)
		if err != nil || health.Status != "ok" {
			return errors.Join(err, fmt.Errorf("the gateway of %s is not well: %s", g.profile, health.Reason))
		}
		g.client.CloseIdleConnections()
	}
	return nil
}
