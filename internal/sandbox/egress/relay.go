// Package egress is the server's end of a sandbox's network. It takes the tunnels that sandboxd opens,
// decides on each by the rules in force, and dials. Nothing that comes from the sandbox is trusted.
package egress

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"

	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

// settingsAge is how long settings are used before they are read again.
const settingsAge = 400 * time.Millisecond

// Config is what a Relay is made of.
type Config struct {
	Task string
	// Settings returns those in force. While it fails, the sandbox reaches nothing.
	Settings func() (settings.Settings, error)
	// Audit and Intercept may be nil.
	Audit     *audit.Log
	Intercept Interceptor
	// Proxy is the one that the server itself has to use. Nil means that of its environment.
	Proxy *httpproxy.Config
	// Resolver nil is the system's.
	Resolver *net.Resolver
}

// Relay serves one sandbox's uplink.
type Relay struct {
	config   Config
	proxyFor func(*url.URL) (*url.URL, error)
	refusals *refusalLog
	// upstreams counts the connections that have been dialled and are open.
	upstreams atomic.Int64
	served    atomic.Bool

	stale    atomic.Bool
	loading  sync.Mutex
	loaded   settings.Settings
	loadErr  error
	loadedAt time.Time

	mu sync.Mutex
	// names has what the sandbox's own addresses stand for. A client may look a name up, and give the proxy the address.
	names    map[netip.Addr]string
	grants   map[*grant]struct{}
	review   *time.Timer
	tunnels  int
	whenIdle func()
}

// ProxyOf returns the proxy of the server's environment, with what root has pinned for the profile. Its .env has no say.
func ProxyOf(s settings.Settings) *httpproxy.Config {
	proxy := httpproxy.FromEnvironment()
	for name, field := range map[string]*string{"HTTP_PROXY": &proxy.HTTPProxy, "HTTPS_PROXY": &proxy.HTTPSProxy, "NO_PROXY": &proxy.NoProxy} {
		if value, isPinned := s.PinnedVariable(name); isPinned {
			*field = value
		}
	}
	return proxy
}

// New returns a relay, which holds nothing until it serves.
func New(config Config) *Relay {
	if config.Proxy == nil {
		config.Proxy = httpproxy.FromEnvironment()
	}
	return &Relay{
		config: config, proxyFor: config.Proxy.ProxyFunc(), refusals: newRefusalLog(config.Audit, config.Task),
		names: map[netip.Addr]string{}, grants: map[*grant]struct{}{},
	}
}

// Serve serves an uplink until it or ctx ends, and returns when every connection has. A relay
// serves only the first stream that it is given, so a sandbox cannot multiply its limits.
func (r *Relay) Serve(ctx context.Context, stream net.Conn) {
	if r.served.Swap(true) {
		return
	}
	uplink, err := wire.AcceptUplink(stream)
	if err != nil {
		return
	}
	defer r.refusals.flush()
	var tunnels sync.WaitGroup
	defer tunnels.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tunnels.Go(func() {
		select {
		case <-ctx.Done():
		case <-uplink.Done():
		}
		cancel()
		uplink.Close()
	})
	for slots := make(chan struct{}, wire.MaxConnections+wire.MaxLookups); ; {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		tunnel, err := uplink.Accept()
		if err != nil {
			return
		}
		r.count(+1)
		tunnels.Go(func() {
			r.serveTunnel(ctx, tunnel)
			r.count(-1)
			<-slots
		})
	}
}

// Refresh makes the next connection read the settings again.
func (r *Relay) Refresh() { r.stale.Store(true) }

func (r *Relay) settings() (settings.Settings, error) {
	r.loading.Lock()
	defer r.loading.Unlock()
	if r.stale.Swap(false) || time.Since(r.loadedAt) > settingsAge {
		r.loaded, r.loadErr = r.config.Settings()
		r.loadedAt = time.Now()
	}
	return r.loaded, r.loadErr
}

// WhenIdle calls f once, as soon as no connection is open.
func (r *Relay) WhenIdle(f func()) {
	r.mu.Lock()
	r.whenIdle = f
	r.mu.Unlock()
	r.count(0)
}

func (r *Relay) count(change int) {
	var idle func()
	r.mu.Lock()
	if r.tunnels += change; r.tunnels == 0 {
		idle, r.whenIdle = r.whenIdle, nil
	}
	r.mu.Unlock()
	if idle != nil {
		idle()
	}
}
