package doctor

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"hermes-supervisor/internal/sys/confine/layout"
	"hermes-supervisor/internal/testutil/check"
)

func TestAnEngineThatAsksForNoCertificateIsFound(t *testing.T) {
	for asks, open := range map[tls.ClientAuthType]bool{tls.NoClientCert: true, tls.RequireAnyClientCert: false} {
		engine := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		engine.TLS = &tls.Config{ClientAuth: asks}
		engine.StartTLS()
		check.Equal(t, canPing(t.Context(), layout.Engine{Address: engine.Listener.Addr().String(), TLS: true}), open)
		engine.Close()
	}
}

func TestTheTrialsSucceedWhereNothingStopsThem(t *testing.T) {
	dir := t.TempDir()
	check.Equal(t, canWriteIn(dir), true)
	check.Equal(t, canRead(dir), false)
	check.Must(t, os.WriteFile(filepath.Join(dir, "key.pem"), nil, 0o600))
	check.Equal(t, canRead(dir), true)
	listener, err := net.Listen("unix", filepath.Join(dir, "s"))
	check.Must(t, err)
	defer listener.Close()
	check.Equal(t, canConnect(t.Context(), filepath.Join(dir, "s")), true)
}
