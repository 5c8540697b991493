package egress

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"time"

	"hermes-supervisor/internal/sandbox/egress/rules"
)

// The numbers of SOCKS5 that the relay uses.
const (
	socksVersion = 5

	socksNoLogin, socksNoMethod       = 0, 0xff
	socksConnect                      = 1
	socksIPv4, socksName, socksIPv6   = 1, 3, 4
	socksOK, socksNotAllowed          = 0, 2
	socksUnreachable, socksBadCommand = 4, 7
)

var errSOCKS = errors.New("not a SOCKS5 request to connect")

// serveProxy serves a connection to the sandbox's proxy, whose one port takes both HTTP and SOCKS5.
func (c *connection) serveProxy() error {
	first, err := c.in.Peek(1)
	switch {
	case err != nil:
		return ignoreEOF(err)
	case first[0] == socksVersion:
		return c.serveSOCKS()
	}
	return c.serveHTTP(rules.Target{})
}

func (c *connection) serveConnect(r request) error {
	t, err := rules.ParseTarget(r.uri, rules.HTTPS)
	if err != nil {
		return c.answerFailure(malformed("%v", err))
	}
	if c.dropRoute(); c.hostEnded.Load() {
		return nil
	}
	t = c.named(t)
	if err := c.prepare(t); err != nil {
		return c.answerFailure(err)
	}
	if _, err := io.WriteString(c.client, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return err
	}
	_ = c.client.SetReadDeadline(time.Now().Add(firstBytesTimeout))
	return c.carry(t)
}

func (c *connection) serveSOCKS() error {
	reply := func(code byte) error {
		_, err := c.client.Write([]byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0})
		return err
	}
	t, err := readSOCKS(c.in, c.client)
	if errors.Is(err, errSOCKS) {
		return reply(socksBadCommand)
	} else if err != nil {
		return err
	}
	t = c.named(t)
	if err := c.prepare(t); err != nil {
		if c.notify(err.Error()); isRefusal(err) { // SOCKS has no room for words.
			return reply(socksNotAllowed)
		}
		return reply(socksUnreachable)
	}
	if err := reply(socksOK); err != nil {
		return err
	}
	return c.carry(t)
}

// readSOCKS answers a client's greeting, and reads its request.
func readSOCKS(in io.Reader, out io.Writer) (t rules.Target, err error) {
	next := func(n int) []byte {
		field := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(in, field)
		}
		return field
	}
	methods, method := next(int(next(2)[1])), byte(socksNoMethod)
	if err != nil {
		return t, err
	}
	if bytes.IndexByte(methods, socksNoLogin) >= 0 {
		method = socksNoLogin
	}
	if _, err := out.Write([]byte{socksVersion, method}); err != nil {
		return t, err
	}
	head, host := next(4), ""
	switch head[3] {
	case socksIPv4:
		host = netip.AddrFrom4([4]byte(next(4))).String()
	case socksIPv6:
		host = netip.AddrFrom16([16]byte(next(16))).String()
	case socksName:
		host = string(next(int(next(1)[0])))
	}
	port := binary.BigEndian.Uint16(next(2))
	if err != nil {
		return t, err
	}
	if t, err = rules.NewTarget(host, port); err != nil || port == 0 || head[0] != socksVersion || head[1] != socksConnect {
		return rules.Target{}, errSOCKS
	}
	return t, nil
}
