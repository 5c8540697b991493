package wire

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

func tunnelPair(t *testing.T) (inside, outside *Tunnel) {
	a, b := net.Pipe()
	opening, err := OpenUplink(a)
	check.Must(t, err)
	accepting, err := AcceptUplink(b)
	check.Must(t, err)
	t.Cleanup(func() { _, _ = opening.Close(), accepting.Close() })
	inside, err = opening.Open(Destination{Name: "a.example", Port: 22}, func(string) {})
	check.Must(t, err)
	outside, err = accepting.Accept()
	check.Must(t, err)
	to, err := outside.Destination()
	check.Must(t, err)
	check.Equal(t, to, Destination{Name: "a.example", Port: 22})
	return inside, outside
}

func TestATunnelTellsAResetFromAnEnd(t *testing.T) {
	for _, want := range []error{nil, syscall.ECONNRESET} {
		inside, outside := tunnelPair(t)
		_, err := outside.Write([]byte("part"))
		check.Must(t, err)
		if want == nil {
			outside.Close()
		}
		outside.Reset()
		got, err := io.ReadAll(inside)
		check.Equal(t, string(got), "part")
		check.Equal(t, err, want)
		inside.Close()
		<-outside.Gone()
		<-inside.Gone()
	}
}

func TestAReadThatTimesOutKeepsItsPlace(t *testing.T) {
	inside, outside := tunnelPair(t)
	var got []byte
	for _, b := range []byte{byte(KindInput), 0, 0, 0, 2, 'o', 'k'} {
		_, err := inside.stream.Write([]byte{b})
		check.Must(t, errors.Join(err, outside.SetReadDeadline(time.Now().Add(5*time.Millisecond))))
		part, err := io.ReadAll(outside)
		check.Equal(t, err, os.ErrDeadlineExceeded)
		got = append(got, part...)
	}
	check.Must(t, errors.Join(inside.CloseWrite(), outside.SetReadDeadline(time.Time{})))
	rest, err := io.ReadAll(outside)
	check.Must(t, err)
	check.Equal(t, string(append(got, rest...)), "ok")
}
