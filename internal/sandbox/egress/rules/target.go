// Package rules parses a profile's egress rules, and decides by them what a sandbox may reach. It
// looks nothing up and dials nothing.
package rules

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// The ports that a rule without one allows.
const (
	HTTP  = 80
	HTTPS = 443
)

const ssh = 22

// The limits of a name in DNS. maxText leaves room for a pasted URL.
const (
	maxName  = 253
	maxLabel = 63
	maxText  = 2048
)

// Target is what a sandbox asks for: a name or an address, and a port. Port 0 is a lookup.
type Target struct {
	// Name is in lower-case ASCII, with no final dot. It is empty if Addr is set.
	Name string
	Addr netip.Addr
	Port uint16
}

// NewTarget returns the target for a name or an address, which may be in brackets.
func NewTarget(host string, port uint16) (Target, error) {
	bare := host
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		bare = host[1 : len(host)-1]
	}
	if addr, err := netip.ParseAddr(bare); err == nil && addr.Zone() == "" {
		return Target{Addr: addr, Port: port}, nil
	}
	name, err := cleanName(host)
	if err != nil {
		return Target{}, err
	}
	return Target{Name: name, Port: port}, nil
}

// ParseTarget reads HOST or HOST:PORT. Without a port it has defaultPort.
func ParseTarget(text string, defaultPort uint16) (Target, error) {
	host, port, hasPort := cutPort(text)
	if !hasPort {
		return NewTarget(host, defaultPort)
	}
	number, err := parsePort(port)
	if err != nil {
		return Target{}, err
	}
	return NewTarget(host, number)
}

// Host is the name, or the address without brackets.
func (t Target) Host() string {
	if t.Addr.IsValid() {
		return t.Addr.String()
	}
	return t.Name
}

func (t Target) String() string {
	if t.Port == 0 {
		return t.Host()
	}
	return net.JoinHostPort(t.Host(), strconv.Itoa(int(t.Port)))
}

// IsWeb reports whether the port is 80 or 443.
func (t Target) IsWeb() bool { return t.Port == HTTP || t.Port == HTTPS }

// Rule returns the usual rule that allows the target.
func (t Target) Rule() string {
	if t.IsWeb() {
		return t.Host()
	}
	return t.String()
}

// cutPort takes a bare IPv6 address for a host without a port.
func cutPort(text string) (host, port string, found bool) {
	at := strings.LastIndexByte(text, ':')
	if at < 0 || strings.Contains(text[:at], ":") && !strings.HasSuffix(text[:at], "]") {
		return text, "", false
	}
	return text[:at], text[at+1:], true
}

func parsePort(text string) (uint16, error) {
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		return 0, errors.New("the port must be a number from 1 to 65535")
	}
	return uint16(number), nil
}

var errName = errors.New("a host is a name such as example.com, or an address such as 10.0.0.5")

// cleanName returns a name in the form in which names are compared.
func cleanName(name string) (string, error) {
	if len(name) > maxText || !utf8.ValidString(name) {
		return "", errName
	}
	if strings.ContainsFunc(name, func(c rune) bool { return c >= utf8.RuneSelf }) {
		var err error
		if name, err = idna.Lookup.ToASCII(name); err != nil {
			return "", errName
		}
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	if len(name) > maxName {
		return "", fmt.Errorf("a name has %d characters at most", maxName)
	}
	var label string
	for label = range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabel || label[0] == '-' || strings.ContainsFunc(label, notInLabel) {
			return "", errName
		}
	}
	// Resolvers and proxies read 127.1, 2130706433 and 0x7f000001 as addresses.
	if hex, isHex := strings.CutPrefix(label, "0x"); strings.Trim(label, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == "" {
		return "", errors.New("an address is four numbers from 0 to 255, such as 10.0.0.5")
	}
	return name, nil
}

func notInLabel(c rune) bool {
	return (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '_'
}
