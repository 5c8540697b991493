package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/netutil"

	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/sys/exitcode"
)

const (
	// maxConnections keeps the network from using up the descriptors that the unix socket, and
	// so the health check, needs. Further connections wait to be accepted.
	maxConnections = 1024
	holderTimeout  = 3 * time.Second
)

// tcpServer keeps the TCP listener and its key in line with the settings.
type tcpServer struct {
	log       zerolog.Logger
	variables Variables
	// holder names the profile whose gateway has a port.
	holder  func(ctx context.Context, port string) string
	inForce atomic.Pointer[TCPSettings]

	mu       sync.Mutex
	listener net.Listener
	server   *http.Server // Nil until start.
	stopped  bool
}

func (t *tcpServer) settings() TCPSettings {
	if s := t.inForce.Load(); s != nil {
		return *s
	}
	return TCPSettings{}
}

// key is empty while TCP is off, which also shuts out the connections that are still open.
func (t *tcpServer) key() string     { return t.settings().Key }
func (t *tcpServer) address() string { return t.settings().Address }

// apply moves to the wanted settings. If their address cannot be had, it stays on the old one,
// but with the new key: the old key may be the reason for the edit.
func (t *tcpServer) apply(ctx context.Context, wanted TCPSettings) error {
	err := t.move(ctx, wanted)
	if err == nil {
		return nil
	}
	if !errors.Is(err, syscall.EADDRINUSE) {
		return exitcode.Errorf(exitcode.BadConfig, "%w; check %s and %s", err, t.variables.Host(), t.variables.Port())
	}
	port := portOf(wanted.Address)
	if holder := t.holder(ctx, port); holder != "" {
		return exitcode.Errorf(exitcode.BadConfig, "cannot listen on %s: the gateway of profile %q has port %s; give one of the two another %s in its .env", wanted.Address, holder, port, t.variables.Port())
	}
	// Another program may let go of the port, so this is worth a restart.
	return fmt.Errorf("cannot listen on %s: another program has port %s; stop it, or set another %s", wanted.Address, port, t.variables.Port())
}

func (t *tcpServer) move(ctx context.Context, wanted TCPSettings) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.settings()
	if t.stopped || wanted == old {
		return nil
	}
	var err error
	if wanted.Address != old.Address {
		wanted.Address, err = t.rebind(ctx, old.Address, wanted.Address)
	}
	if wanted.Address == "" {
		wanted.Key = ""
	}
	t.inForce.Store(&wanted)
	if old.Key != "" && wanted.Key != "" && old.Key != wanted.Key {
		t.log.Info().Msg("the new " + t.variables.Key() + " is in force")
	}
	return err
}

// rebind returns the address that it listens on afterwards.
func (t *tcpServer) rebind(ctx context.Context, from, to string) (string, error) {
	if to == "" {
		t.use(nil)
		t.log.Info().Msg("the API no longer listens on " + from)
		return "", nil
	}
	var config net.ListenConfig
	next, err := config.Listen(ctx, "tcp", to)
	if errors.Is(err, syscall.EADDRINUSE) && portOf(from) == portOf(to) {
		// The listener in the way may be our own, as from 127.0.0.1 to 0.0.0.0.
		t.use(nil)
		if next, err = config.Listen(ctx, "tcp", to); err != nil {
			back, backErr := config.Listen(ctx, "tcp", from)
			if backErr != nil {
				return "", err
			}
			t.use(back)
		}
	}
	if err != nil {
		return from, err
	}
	t.use(next)
	t.log.Info().Msg("the API listens on " + to)
	return to, nil
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// use replaces the listener. Requests that are under way finish.
func (t *tcpServer) use(listener net.Listener) {
	if t.listener != nil {
		_ = t.listener.Close()
	}
	if t.listener = listener; listener != nil {
		t.listener = netutil.LimitListener(listener, maxConnections)
	}
	t.serve()
}

func (t *tcpServer) serve() {
	if t.listener != nil && t.server != nil {
		go serveOn(t.server, t.listener, t.log)
	}
}

func (t *tcpServer) start(server *http.Server) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.server = server
	t.serve()
}

func (t *tcpServer) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	t.use(nil)
}

// portHolder asks the other profiles' gateways which of them listens on a port.
func (s *server) portHolder(ctx context.Context, port string) string {
	ctx, cancel := context.WithTimeout(ctx, holderTimeout)
	defer cancel()
	entries, _ := os.ReadDir(s.RunDir.Gateways()) // Without the list, the holder goes unnamed.
	holders := make(chan string, len(entries))
	var asking sync.WaitGroup
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".sock"); ok && name != s.Profile.Name {
			asking.Go(func() {
				if stats, err := httpapi.FetchStats(ctx, s.RunDir.GatewaySocket(name)); err == nil && portOf(stats.Listen) == port {
					holders <- name
					cancel()
				}
			})
		}
	}
	asking.Wait()
	close(holders)
	return <-holders
}
