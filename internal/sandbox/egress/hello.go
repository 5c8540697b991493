package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"hermes-supervisor/internal/sandbox/egress/rules"
)

const (
	// tlsHandshake is the first byte of a TLS connection.
	tlsHandshake = 0x16
	maxHello     = 32 << 10
)

var errHelloRead = errors.New("the hello has been read")

// readServerName returns the name in a TLS hello, which may be empty, and all the bytes that it read.
func readServerName(source io.Reader) (name string, read []byte, err error) {
	var copied bytes.Buffer
	conn := readOnly{source: io.TeeReader(io.LimitReader(source, maxHello), &copied)}
	err = tls.Server(conn, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name = hello.ServerName
		return nil, errHelloRead
	}}).Handshake()
	if !errors.Is(err, errHelloRead) {
		return "", nil, err
	}
	return name, copied.Bytes(), nil
}

// readOnly is as much of a connection as a handshake needs until it has the hello.
type readOnly struct {
	net.Conn
	source io.Reader
}

func (r readOnly) Read(p []byte) (int, error) { return r.source.Read(p) }
func (readOnly) Write([]byte) (int, error)    { return 0, errHelloRead }

// namesTarget reports whether a Host header or a server name is the target's host. TLS to an address has no name.
func namesTarget(text string, t rules.Target) bool {
	if text == "" {
		return t.Addr.IsValid()
	}
	named, err := rules.ParseTarget(text, t.Port)
	return err == nil && named.Name == t.Name && named.Addr == t.Addr
}
