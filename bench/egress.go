package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	// clientFlag makes this program the client in a container.
	clientFlag = "egress-client"
	clientPath = "/bench-client"
	// connections is how many new ones make one sample.
	connections = 200
)

// egressSample is what one run of the client measures.
type egressSample struct {
	// Connect is the median time for a small request on a new connection.
	Connect, Download time.Duration
}

// egress compares a sandbox under a rule with a plain container that is on the server's network.
func (b *bench) egress(ctx context.Context) (err error) {
	network := "hermes-bench-" + rand.Text()[:8]
	if _, err := output(ctx, nil, "docker", "network", "create", "--internal", network); err != nil {
		return err
	}
	defer func() {
		_, failure := output(context.WithoutCancel(ctx), nil, "docker", "network", "rm", network)
		err = errors.Join(err, failure)
	}()
	listener, err := listenOn(ctx, network)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(serveZeros), ReadHeaderTimeout: stepTimeout}
	defer server.Close()
	go server.Serve(listener) //nolint:errcheck // The client reports a server that is gone.

	in, err := b.install(ctx, 1)
	if err != nil {
		return err
	}
	p := &pair{install: in, gateway: in.gateways[0], tasks: []string{warm}, containers: []string{network}}
	defer func() { err = errors.Join(err, p.remove(context.WithoutCancel(ctx)), p.close()) }()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	mount, client := self+":"+clientPath+":ro", clientPath+" -"+clientFlag+" http://"+listener.Addr().String()
	for _, argv := range [][]string{
		{p.hermes, "-p", p.gateway.profile, "egress", "allow", listener.Addr().String()},
		{p.hermes, "-p", p.gateway.profile, "config", "set", "terminal.docker_volumes", fmt.Sprintf("[%q]", mount)},
		{"docker", "run", "-d", "--pull", "never", "--name", network, "--network", network, "-v", mount, b.image, "sleep", forever},
	} {
		if _, err := output(ctx, p.env, argv...); err != nil {
			return err
		}
	}
	b.attempt(func() error { return b.sampleBoth(ctx, p, network, client) }, "egress-download", "egress-connect")
	return nil
}

func (b *bench) sampleBoth(ctx context.Context, p *pair, container, client string) error {
	for range b.rounds(5) {
		ruled, err := sampleEgress(ctx, p.env, p.viaCLI(warm, client)...)
		plain, otherErr := sampleEgress(ctx, nil, "docker", "exec", container, "sh", "-c", client)
		if err := errors.Join(err, otherErr); err != nil {
			return err
		}
		b.record("egress-download", ours, megabytesPerSecond(streamSize, ruled.Download))
		b.record("egress-download", direct, megabytesPerSecond(streamSize, plain.Download))
		b.record("egress-connect", ours, milliseconds(ruled.Connect))
		b.record("egress-connect", direct, milliseconds(plain.Connect))
		b.record("egress-connect", added, milliseconds(ruled.Connect-plain.Connect))
	}
	// A sandbox with no rule could reach the server too.
	records, err := output(ctx, p.env, p.hermes, "-p", p.gateway.profile, "audit", "--kind", "connect", "--json")
	if err == nil && !strings.Contains(records, `"allowed":true`) {
		err = errors.New("the audit record has no connection through the rule")
	}
	return err
}

// listenOn listens at the host's address on a Docker network.
func listenOn(ctx context.Context, network string) (net.Listener, error) {
	text, err := output(ctx, nil, "docker", "network", "inspect", "--format", "{{(index .IPAM.Config 0).Subnet}}", network)
	subnet, parseErr := netip.ParsePrefix(text)
	if err := errors.Join(err, parseErr); err != nil {
		return nil, err
	}
	return net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(subnet.Addr().Next(), 0)))
}

func serveZeros(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/large" {
		return
	}
	w.Header().Set("Content-Length", fmt.Sprint(streamSize))
	block := make([]byte, streamSize/8000)
	for range 8000 {
		_, _ = w.Write(block) // The client counts.
	}
}

func sampleEgress(ctx context.Context, env []string, argv ...string) (sample egressSample, err error) {
	text, err := output(ctx, env, argv...)
	if err == nil {
		err = json.Unmarshal([]byte(text), &sample)
	}
	return sample, err
}

// runEgressClient is an ordinary Go client, and so uses the proxy that its environment names.
func runEgressClient(url string) error {
	client := &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}}
	buffer := make([]byte, 128<<10)
	fetch := func(path string, want int64) (time.Duration, error) {
		start := time.Now()
		response, err := client.Get(url + path) //nolint:noctx // The process does nothing else.
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		if n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, buffer); err != nil || n != want || response.StatusCode != http.StatusOK {
			return 0, errors.Join(fmt.Errorf("%s: %s, with %d of %d bytes", path, response.Status, n, want), err)
		}
		return time.Since(start), nil
	}
	times := make([]time.Duration, connections)
	for i := range times {
		var err error
		if times[i], err = fetch("/", 0); err != nil {
			return err
		}
	}
	slices.Sort(times)
	download, err := fetch("/large", streamSize)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(egressSample{Connect: times[connections/2], Download: download})
}
