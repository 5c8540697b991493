package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/proc"
	"hermes-supervisor/internal/testutil/check"
)

func lookUpExample(name string) (netip.Addr, error) {
	switch name {
	case "a.example":
		return netip.MustParseAddr("127.64.0.1"), nil
	case "broken.example":
		return netip.Addr{}, net.ErrClosed
	}
	return netip.Addr{}, nil
}

func TestGosResolverUnderstandsTheAnswers(t *testing.T) {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	check.Must(t, err)
	defer server.Close()
	go func() {
		query := make([]byte, maxQuery)
		for n, client, err := server.ReadFrom(query); err == nil; n, client, err = server.ReadFrom(query) {
			_, _ = server.WriteTo(answerQuery(query[:n], lookUpExample), client)
		}
	}()
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", server.LocalAddr().String())
	}}
	addresses, err := resolver.LookupHost(t.Context(), "A.Example.")
	check.Equal(t, fmt.Sprint(addresses, err), "[127.64.0.1] <nil>")
	for name, notFound := range map[string]bool{"b.example.": true, "broken.example.": false} {
		_, err := resolver.LookupIP(t.Context(), "ip4", name)
		failure, ok := errors.AsType[*net.DNSError](err)
		check.Equal(t, ok && failure.IsNotFound == notFound, true)
	}
}

func FuzzQuery(f *testing.F) {
	for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA, dnsmessage.TypeTXT} {
		query, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName("a.example."), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
		check.Must(f, err)
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query []byte) {
		reply := answerQuery(query, lookUpExample)
		if reply == nil {
			return
		}
		var parsed dnsmessage.Message
		if err := parsed.Unpack(reply); err != nil || len(reply) > 512 || !slices.Equal(reply[:2], query[:2]) || answerQuery(reply, lookUpExample) != nil {
			t.Fatalf("the reply to %q is %q (%v)", query, reply, err)
		}
	})
}

func TestEachNameHasItsOwnAddressAndTheOldestGivesWay(t *testing.T) {
	n := &Network{hosts: map[netip.Addr]*host{}}
	first, _ := n.admit("first.example", wire.Lookup{})
	check.Equal(t, netip.MustParsePrefix("127.64.0.0/10").Contains(first), true)
	n.hosts[first].name = "collision.example"
	check.Equal(t, n.addressFor("first.example") == first, false)
	for i := range maxHosts {
		n.admit(fmt.Sprint(i, ".example"), wire.Lookup{})
	}
	check.Equal(t, len(n.hosts), maxHosts)
	check.Equal(t, n.addressFor("first.example"), first)
}

func TestTheKernelsTableTellsAClientThatLeftFromOneThatWaits(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.Must(t, err)
	defer listener.Close()
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(addressOf(listener.Addr())))
	check.Must(t, err)
	client := socket{tcp, addressOf(conn.LocalAddr()), addressOf(conn.RemoteAddr())}
	check.Must(t, conn.CloseWrite())
	check.Equal(t, new(socketCache).isOrphan(client), false)
	conn.Close()
	check.Equal(t, new(socketCache).isOrphan(client), true)
}

func TestTheNumbersInACommandAreGuessesAtItsPorts(t *testing.T) {
	var n Network
	stop := n.Watch(proc.Tree{}, wire.Command{Line: "psql -h db1 -p 6543 2>&1; nc db 6543 99999", Argv: []wire.Exact{"http://db:9000/"}}, nil)
	check.Equal(t, fmt.Sprint(n.commands.numbers()), "[6543 9000]")
	stop()
	check.Equal(t, len(n.commands.numbers()), 0)
}
