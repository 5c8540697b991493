package parse

import (
	"net"
	"strconv"
	"strings"
)

// ListenAddress reads host:port, :port or a bare port. Without a host it is every address.
func ListenAddress(text string) (address string, ok bool) {
	text = strings.TrimSpace(text)
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = "", text
	}
	number, err := strconv.ParseUint(port, 10, 16)
	// A 1 is someone switching a server on, not asking for that port.
	if err != nil || number <= 1 || strings.ContainsAny(host, "/ ") {
		return "", false
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), true
}
