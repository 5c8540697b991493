package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"hermes-supervisor/internal/sandbox/wire"
)

const (
	maxQuery  = 1500
	maxAnswer = 64 << 10
)

func (n *Network) serveDNS(conn *net.UDPConn) {
	for {
		query := make([]byte, maxQuery)
		size, client, err := conn.ReadFromUDPAddrPort(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		n.lookups <- struct{}{}
		go func() {
			defer func() { <-n.lookups }()
			reply := answerQuery(query[:size], func(name string) (netip.Addr, error) { return n.lookUp(name, socket{table: udp, local: client}) })
			if reply != nil {
				_, _ = conn.WriteToUDPAddrPort(reply, client) // A client that misses it asks again.
			}
		}()
	}
}

// answerQuery returns the reply to a DNS message, or nil if it deserves none. lookUp returns the zero
// Addr for a name that is refused. Only a question for an IPv4 address gets there, so that a client
// which asks for both kinds is refused once.
func answerQuery(query []byte, lookUp func(name string) (netip.Addr, error)) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, Response: true, OpCode: header.OpCode, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	question, err := parser.Question()
	if err == nil {
		reply.Questions = []dnsmessage.Question{question}
	}
	switch {
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
	case header.OpCode != 0 || question.Class != dnsmessage.ClassINET:
		reply.RCode = dnsmessage.RCodeNotImplemented
	case question.Type == dnsmessage.TypePTR:
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		switch address, err := lookUp(strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))); {
		case err != nil:
			reply.RCode = dnsmessage.RCodeServerFailure
		case !address.IsValid():
			reply.RCode = dnsmessage.RCodeNameError
		default:
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}, Body: &dnsmessage.AResource{A: address.As4()},
			}}
		}
	}
	packed, _ := reply.Pack() // A question that cannot be repeated gets no reply.
	return packed
}

func (n *Network) lookUp(name string, from socket) (netip.Addr, error) {
	// With no network device, the engine leaves the container's own name out of /etc/hosts.
	if own, _ := os.Hostname(); strings.EqualFold(name, own) || name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	tunnel, err := n.open(wire.Destination{Name: name, Address: n.addressFor(name)}, from)
	if err != nil {
		return netip.Addr{}, err
	}
	defer tunnel.Reset()
	var answer wire.Lookup
	if err := json.NewDecoder(io.LimitReader(tunnel, maxAnswer)).Decode(&answer); err != nil || !answer.Allowed() {
		return netip.Addr{}, err
	}
	address, taken := n.admit(name, answer)
	for _, port := range taken {
		n.commands.notify(from, fmt.Sprintf("a server in the sandbox has port %d at all addresses, so it gets the connections to that port that "+
			"do not use the proxy; have it listen on 127.0.0.1", port))
	}
	return address, nil
}
