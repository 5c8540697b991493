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
	client  *http.Client
}

func (b *bench) install(ctx context.Context, count int) (in *install, err error) {
	if b.image == "" {
		if b.image, err = output(ctx, os.Environ(), "scripts/stand-in", "debian"); err != nil {
			return nil, err
		}
	}
	at, err := b.newDirs()
	if err != nil {
		return nil, err
	}
	in = &install{hermes: filepath.Join(at.ram, "hermes")}
	var names []string
	for i := range count {
		names = append(names, "agent"+strconv.Itoa(i))
	}
	up, err := b.ourSetUp(at, fmt.Sprintf(gatewayConfig, in.hermes))
	if err = errors.Join(err, makeProfiles(at, names), os.Symlink(filepath.Join(b.bin, "shim"), in.hermes)); err != nil {
		return nil, err
	}
	up.env = append(up.env, "TERMINAL_DOCKER_IMAGE="+b.image, "HERMES_ALLOW_ROOT_GATEWAY=1")
	if in.tree, err = b.start(up); err != nil {
		return nil, err
	}
	for _, name := range names {
		g, err := awaitGateway(ctx, paths.RunDir(at.runDir()), name)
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

func awaitGateway(ctx context.Context, run paths.RunDir, profile string) (gateway, error) {
	g := gateway{profile: profile, client: &http.Client{Timeout: stepTimeout, Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", run.GatewaySocket(profile))
		},
	}}}
	supervisor := control.NewClient(run.ControlSocket())
	var service control.Service
	err := eventually(ctx, func() (err error) {
		service, err = supervisor.Service(ctx, paths.GatewayService(profile))
		if err == nil && !service.Up() && service.LastExit == nil {
			err = fmt.Errorf("the gateway of %s is still %s: %s", profile, service.State, service.Reason)
		}
		return err
	})
	if g.pid = service.PID; err == nil && !service.Up() {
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
func (b *bench) idleGateways(ctx context.Context) (err error) {
	in, err := b.install(ctx, 20)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.close()) }()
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
	for _, g := range in.gateways {
		health, err := callAPI[struct{ Status, Reason string }](ctx, g, http.MethodGet, "/health", nil)
		if err != nil || health.Status != "ok" {
			return errors.Join(err, fmt.Errorf("the gateway of %s is not well: %s", g.profile, health.Reason))
		}
	}
	return nil
}
