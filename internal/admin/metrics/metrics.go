// Package metrics describes the supervisor, its services and the built-in gateways in
// Prometheus's text format. It asks them at each scrape, so it costs nothing between two.
//
// It uses Prometheus's encoder and not its client library, whose start-up work every `hermes`
// command and every idle gateway would pay for.
package metrics

import (
	"bytes"
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/procstat/usage"
)

// Together these are less than the 10 s that Prometheus gives a scrape by default.
const (
	supervisorTimeout = 5 * time.Second
	gatewayTimeout    = 3 * time.Second
)

// Collector gathers the metrics of one supervisor. It is safe for concurrent use.
type Collector struct {
	// Sandboxes, if set, measures the sandboxes of these profiles. Its calls do not overlap.
	Sandboxes func(ctx context.Context, profiles []string) []sandbox.Sandbox

	runDir     paths.RunDir
	supervisor *control.Client
	scrapes    singleflight.Group
	// meters is used by one scrape at a time.
	meters map[string]meter
}

// New returns the collector for the supervisor that has this run folder.
func New(runDir paths.RunDir) *Collector {
	return &Collector{runDir: runDir, supervisor: control.NewClient(runDir.ControlSocket())}
}

// Text returns one scrape. Calls that overlap share it, so no number of them multiplies the work.
func (c *Collector) Text(ctx context.Context) ([]byte, error) {
	text, err, _ := c.scrapes.Do("", func() (any, error) { return c.scrape(context.WithoutCancel(ctx)) })
	if err != nil {
		return nil, err
	}
	return text.([]byte), nil
}

func (c *Collector) scrape(ctx context.Context) ([]byte, error) {
	asking, cancel := context.WithTimeout(ctx, supervisorTimeout)
	defer cancel()
	status, err := c.supervisor.Status(asking)
	if err != nil {
		return nil, err
	}
	sandboxes := make(chan []sandbox.Sandbox, 1)
	go func() { sandboxes <- c.measureSandboxes(ctx, status.Services) }()
	var page page
	page.supervisor(status)
	for _, service := range c.measure(status.Services) {
		page.service(service)
	}
	for _, gateway := range c.askGateways(ctx, status.Services) {
		page.gateway(gateway)
	}
	for _, box := range <-sandboxes {
		page.sandbox(box)
	}
	var text bytes.Buffer
	err = page.write(&text)
	return text.Bytes(), err
}

// measured is a service and what it uses.
type measured struct {
	control.Service
	usage.Usage
}

func (c *Collector) measure(services []control.Service) []measured {
	pids := make([]int, len(services))
	for i, service := range services {
		pids[i] = service.PID
	}
	sample, _ := usage.Read(pids) // Without /proc the other metrics are still worth having.
	all, meters := make([]measured, len(services)), make(map[string]meter, len(services))
	for i, service := range services {
		used := sample.ByPID[service.PID]
		m := c.meters[service.Name].advance(service.PID, used.CPU)
		meters[service.Name], used.CPU = m, m.total
		all[i] = measured{service, used}
	}
	c.meters = meters
	return all
}

// meter turns readings of a service's CPU time into a counter. A reading falls when one of its
// processes ends, which Prometheus would take for a reset and show as a spike.
type meter struct {
	pid         int
	last, total time.Duration
}

func (m meter) advance(pid int, reading time.Duration) meter {
	if pid != m.pid {
		m.last = 0
	}
	return meter{pid: pid, last: reading, total: m.total + max(reading-m.last, 0)}
}

// gateway is what a profile's sandbox server answered; stats is nil if it did not.
type gateway struct {
	profile string
	stats   *httpapi.Stats
}

// askGateways asks all at once, so that any number of hung ones cost one wait and no other's answer.
func (c *Collector) askGateways(ctx context.Context, services []control.Service) []*gateway {
	ctx, cancel := context.WithTimeout(ctx, gatewayTimeout)
	defer cancel()
	var gateways []*gateway
	asked := make(map[string]bool)
	var asking sync.WaitGroup
	for _, service := range services {
		profile, isServer := paths.SandboxProfile(service.Name)
		if !isServer {
			profile = service.Profile
		}
		if profile == "" || service.PID == 0 || asked[profile] {
			continue
		}
		asked[profile] = true
		socket := c.runDir.GatewaySocket(profile)
		if _, err := os.Stat(socket); err != nil {
			continue // Nothing serves this profile's sandboxes yet.
		}
		g := &gateway{profile: profile}
		gateways = append(gateways, g)
		asking.Go(func() {
			if stats, err := httpapi.FetchStats(ctx, socket); err == nil {
				g.stats = &stats
			}
		})
	}
	asking.Wait()
	return gateways
}
