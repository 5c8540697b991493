//go:build e2e

// Package egress_test puts real sandboxes under egress rules. Each test has an internal network of its
// own. Its name server and its web servers run in this process, at the network's gateway address.
package egress_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"hermes-supervisor/e2e/harness"
)

// Every name under domain leads to the rig's web servers, unless point says otherwise.
const domain = ".example.test"

// caName is the file, in the profile and in /workspace, with the root of the rig's certificates.
const caName = "test-ca.pem"

// site is a network and the servers on it.
type site struct {
	network string
	// address is where the servers listen: HTTP on 80 and 8080, HTTPS on 443 and 8443.
	address netip.Addr
	// mux serves all of them. A pattern may begin with a host. By default the answer is "hello from HOST".
	mux *http.ServeMux
	ca  string

	mu      sync.Mutex
	pointed map[string]netip.Addr
	// lookups and requests hold the names that the name server, and the web servers, were asked for.
	lookups, requests []string
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{network: harness.Name(), mux: http.NewServeMux(), pointed: map[string]netip.Addr{}}
	harness.Docker(t, "network", "create", "--internal", "--label", harness.Label+"="+t.Name(), s.network).OK()
	t.Cleanup(func() { harness.Docker(t, "network", "rm", s.network) })
	subnet := harness.Docker(t, "network", "inspect", "--format", "{{(index .IPAM.Config 0).Subnet}}", s.network).OK()
	s.address = netip.MustParsePrefix(subnet).Addr().Next()
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, "hello from", r.Host) })
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{s.certify(t)}, NextProtos: []string{"h2", "http/1.1"}},
		ErrorLog:  log.New(io.Discard, "", 0), ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.note(&s.requests, r.Host)
			s.mux.ServeHTTP(w, r)
		}),
	}
	t.Cleanup(func() { server.Close() })
	for _, port := range []uint16{80, 8080} {
		go server.Serve(s.listen(t, port))                //nolint:errcheck // It ends with the test.
		go server.ServeTLS(s.listen(t, port+363), "", "") //nolint:errcheck // The same.
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(s.address, 53)))
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	go s.serveDNS(conn)
	return s
}

func (s *site) listen(t *testing.T, port uint16) net.Listener {
	t.Helper()
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(s.address, port)))
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// serveTCP serves each connection to a port, and then closes it.
func (s *site) serveTCP(t *testing.T, port uint16, serve func(net.Conn)) {
	t.Helper()
	listener := s.listen(t, port)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
}

// certify makes a CA, and with it a certificate for the names directly under domain.
func (s *site) certify(t *testing.T) tls.Certificate {
	sign := func(name string, template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		harness.Must(t, err)
		template.Subject, template.NotBefore, template.NotAfter = pkix.Name{CommonName: name}, time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		if parent == nil {
			parent, parentKey = template, key
		}
		der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
		harness.Must(t, err)
		certificate, err := x509.ParseCertificate(der)
		harness.Must(t, err)
		return certificate, key
	}
	ca, caKey := sign("test CA", &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil, nil)
	leaf, key := sign("test site", &x509.Certificate{
		DNSNames: []string{"*" + domain}, IPAddresses: []net.IP{s.address.AsSlice()}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, ca, caKey)
	s.ca = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw}))
	return tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key}
}

// point makes a name lead elsewhere. The zero address makes it unknown.
func (s *site) point(name string, address netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pointed[name] = address
}

func (s *site) note(list *[]string, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*list = append(*list, name)
}

// saw reports whether any name in lookups or in requests has this part.
func (s *site) saw(list *[]string, part string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(*list, func(name string) bool { return strings.Contains(name, part) })
}

func (s *site) serveDNS(conn *net.UDPConn) {
	for buffer := make([]byte, 1500); ; {
		n, client, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		var message dnsmessage.Message
		if message.Unpack(buffer[:n]) != nil || len(message.Questions) != 1 {
			continue
		}
		question := message.Questions[0]
		name := strings.TrimSuffix(question.Name.String(), ".")
		s.note(&s.lookups, name)
		s.mu.Lock()
		address, pointed := s.pointed[name]
		s.mu.Unlock()
		if !pointed && strings.HasSuffix(name, domain) {
			address = s.address
		}
		message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
		if !address.IsValid() {
			message.RCode = dnsmessage.RCodeNameError
		} else if question.Type == dnsmessage.TypeA {
			message.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}, Body: &dnsmessage.AResource{A: address.As4()},
			}}
		}
		reply, _ := message.Pack()
		_, _ = conn.WriteToUDPAddrPort(reply, client)
	}
}

// rig is a supervisor on a site's network.
type rig struct {
	*site
	*harness.Container
	image string
}

// start runs a supervisor whose default profile has sandboxes of a stand-in image. terminal is more of
// its settings, as the inside of a YAML flow mapping. options.Data may hold files already.
func (s *site) start(t *testing.T, standIn, terminal string, options harness.Options) *rig {
	t.Helper()
	r := &rig{site: s, image: harness.StandIn(t, standIn)}
	if options.Data == nil {
		options.Data = harness.BindData(t)
	}
	options.Docker, options.NoSandboxImage, options.Network = true, true, true
	options.Flags = append(options.Flags, "--network", s.network)
	options.Files = map[string]string{"/etc/resolv.conf": "nameserver " + s.address.String() + "\n"}
	r.Container = harness.Create(t, options)
	r.Data.Write(t, caName, s.ca)
	r.configure(t, terminal)
	r.Start(t)
	r.Hermes(t, "sandbox", "cp", "/opt/data/"+caName, ":/workspace/").OK()
	return r
}

// configure replaces the profile's settings. The first rule is on line 2.
func (r *rig) configure(t *testing.T, terminal string) {
	t.Helper()
	r.Data.Write(t, "config.yaml", fmt.Sprintf("terminal: {docker_image: %q, container_disk: 0,\n  %s}\n", r.image, terminal))
}

// sh runs a line in the default sandbox.
func (r *rig) sh(t *testing.T, line string) harness.Result {
	t.Helper()
	return r.Hermes(t, "sandbox", "exec", "--timeout", "120", "--", line)
}

// python runs a program in the default sandbox.
func (r *rig) python(t *testing.T, program string) harness.Result {
	t.Helper()
	return r.Hermes(t, "sandbox", "exec", "--timeout", "120", "--", "python3", "-c", program)
}

// job starts a line in the background, and returns its id.
func (r *rig) job(t *testing.T, line string) string {
	t.Helper()
	return r.Hermes(t, "sandbox", "exec", "--background", "--", line).OK()
}

func (r *rig) awaitJobOutput(t *testing.T, id, text string) {
	t.Helper()
	harness.Eventually(t, "the job prints "+text, func() bool { return strings.Contains(r.Hermes(t, "sandbox", "job", "logs", id).Stdout, text) })
}

func (r *rig) sandboxID(t *testing.T) string {
	t.Helper()
	return harness.JSON[struct {
		ID string `json:"container_id"`
	}](r.Hermes(t, "sandbox", "status", "--json")).ID
}
