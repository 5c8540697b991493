package secrets

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

const (
	authorityLife = 20 * 365 * 24 * time.Hour
	hostLife      = 7 * 24 * time.Hour
	// clockSkew is how far the clock of a remote sandbox may be behind.
	clockSkew = 24 * time.Hour
)

// Authority is a profile's own certificate authority. Only its sandboxes trust it.
type Authority struct{ pair tls.Certificate }

// OpenAuthority returns the authority of the profile at home, and makes it if there is none.
func OpenAuthority(home string) (*Authority, error) {
	path := paths.EgressAuthority(home)
	data, err := readUnlinked(path)
	if errors.Is(err, fs.ErrNotExist) {
		if data, err = createAuthority(path); err != nil {
			return nil, fmt.Errorf("cannot make the certificate authority for terminal.egress_secrets: %w", err)
		}
	}
	var pair tls.Certificate
	if err == nil {
		pair, err = tls.X509KeyPair(data, data)
	}
	if err == nil && time.Now().After(pair.Leaf.NotAfter) {
		err = errors.New("it has expired")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the certificate authority in %s: %w; remove that file, and the next command makes a new one", path, err)
	}
	return &Authority{pair}, nil
}

// readUnlinked follows no link at the file or its folder. One could lead to another profile's key,
// or put this one in a folder that sandboxes mount.
func readUnlinked(path string) ([]byte, error) {
	if info, err := os.Lstat(filepath.Dir(path)); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s must be a folder, and not a link to one", filepath.Dir(path))
	}
	f, err := safefile.Open(path, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, safefile.Limit))
}

// createAuthority returns the file's content. Of processes that race, all get the first one's.
func createAuthority(path string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// Clients find an issuer by its name, so no two authorities share one.
		Subject:   pkix.Name{CommonName: "hermes-supervisor sandbox CA " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().Add(authorityLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	if err := safefile.MakeDirs(filepath.Dir(path)); err != nil {
		return nil, err
	}
	draft := path + "." + rand.Text()
	defer func() { _ = safefile.Remove(draft) }()
	if err := safefile.Write(draft, append(encodeCertificate(certificate), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o600); err != nil {
		return nil, err
	}
	if err := safefile.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := safefile.SyncDir(filepath.Dir(path)); err != nil {
		return nil, err
	}
	return readUnlinked(path)
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// Certificate returns the public half, as PEM.
func (a *Authority) Certificate() []byte { return encodeCertificate(a.pair.Leaf.Raw) }

// issue makes a certificate for one connection. That is cheap enough to need no cache, which a
// sandbox could fill with the names under a wildcard.
func (a *Authority) issue(host string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: fmt.Sprintf("%.64s", host)},
		NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().Add(hostLife),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
	return tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}, err
}
