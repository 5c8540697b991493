package secondengine

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"path/filepath"
	"testing"
	"time"

	"hermes-supervisor/e2e/harness"
)

// TLS makes an authority, and certificates for an engine at an address and for its client. It
// returns the flags that make dockerd serve port 2376 to that client only, and the client's files by name.
func TLS(t testing.TB, address string) (flags []string, clientFiles map[string]string) {
	t.Helper()
	ca := issue(t, &x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil)
	server := issue(t, &x509.Certificate{Subject: pkix.Name{CommonName: "engine"}, IPAddresses: []net.IP{net.ParseIP(address)}}, &ca)
	client := issue(t, &x509.Certificate{Subject: pkix.Name{CommonName: "client"}}, &ca)

	dir := t.TempDir()
	flags = []string{"--host", "tcp://0.0.0.0:2376", "--tlsverify"}
	for flag, text := range map[string]string{"tlscacert": ca.certPEM, "tlscert": server.certPEM, "tlskey": server.keyPEM} {
		harness.WriteFile(t, filepath.Join(dir, flag), text)
		flags = append(flags, "--"+flag, filepath.Join(dir, flag))
	}
	return flags, map[string]string{"ca.pem": ca.certPEM, "cert.pem": client.certPEM, "key.pem": client.keyPEM}
}

type identity struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM string
}

// issue signs a certificate; with no signer, by its own key.
func issue(t testing.TB, cert *x509.Certificate, signer *identity) identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(t, err)
	id := identity{cert: cert, key: key}
	if signer == nil {
		signer = &id
	}
	cert.SerialNumber = big.NewInt(time.Now().UnixNano())
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, cert, signer.cert, &key.PublicKey, signer.key)
	harness.Must(t, err)
	keyDER, err := x509.MarshalECPrivateKey(key)
	harness.Must(t, err)
	id.certPEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	id.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}))
	return id
}
