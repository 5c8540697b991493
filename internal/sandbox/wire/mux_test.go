package wire

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/yamux"

	"hermes-supervisor/internal/testutil/check"
)

// pair returns both sides of a session, and a channel that the client has opened.
func pair(t *testing.T) (*Client, *yamux.Session, *yamux.Stream) {
	t.Helper()
	near, far := net.Pipe()
	served := make(chan *yamux.Session, 1)
	go func() {
		session, _ := Serve(far, Welcome{}) // If it fails, so does Dial.
		served <- session
	}()
	client, _, err := Dial(near)
	check.Must(t, err)
	t.Cleanup(func() { client.Close() })
	channel, err := client.OpenStream()
	check.Must(t, err)
	return client, <-served, channel
}

func TestAStreamThatWasNeverAllowedEndsTheSession(t *testing.T) {
	client, server, channel := pair(t)
	_, _ = Open(server, Opening{Channel: channel.StreamID()}) // The session may end under it.
	check.Eventually(t, "the session ends", client.IsClosed)
}

func TestAStreamIsServedOnlyWhileItsChannelAllowsIt(t *testing.T) {
	client, server, channel := pair(t)
	answerTo := func(id uint32) string {
		stream, err := Open(server, Opening{Channel: id})
		check.Must(t, err)
		defer stream.Close()
		answer, err := io.ReadAll(stream)
		check.Must(t, err)
		return string(answer)
	}
	revoke := client.Allow(channel, func(_ Opening, conn net.Conn) { _, _ = io.WriteString(conn, "served") })
	check.Equal(t, answerTo(channel.StreamID()), "served")
	check.Equal(t, answerTo(channel.StreamID()+2), "")
	revoke()
	check.Equal(t, answerTo(channel.StreamID()), "")
}

func TestStreamsAreBoundedWhateverSandboxdDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server, channel := pair(t)
		var served atomic.Int32
		client.Allow(channel, func(Opening, net.Conn) { served.Add(1) })
		for range 2 * MaxIncoming {
			_, err := Open(server, Opening{Channel: channel.StreamID()}) // It is never closed.
			check.Must(t, err)
		}
		synctest.Wait()
		check.Equal(t, served.Load(), MaxIncoming)
	})
}

type writes []string

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, string(p))
	return len(p), nil
}

func TestFramesAreJoinedHoweverTheyAreSplit(t *testing.T) {
	data := func(body string) string {
		return string(binary.BigEndian.AppendUint32([]byte("\x00\x00\x00\x00\x00\x00\x00\x01"), uint32(len(body)))) + body
	}
	const opening = "\x00\x01\x00\x01\x00\x00\x00\x01\x00\x00\x00\x00"
	// The second body looks like a header that would be held back.
	units := []string{opening + data("request"), data(opening), data(""), data(strings.Repeat("x", 2*joinLimit))}
	all := strings.Join(units, "")
	for _, size := range []int{1, 5, muxHeaderSize, 40, 4096, len(all)} {
		var sent writes
		j, given := &joiner{sink: &sent}, 0
		for part := range slices.Chunk([]byte(all), size) {
			_, err := j.Write(part)
			check.Must(t, err)
			given += len(part)
			for i, end := 0, len(units[0]); i < 3 && end <= given; i, end = i+1, end+len(units[i+1]) {
				if given-len(j.held) < end {
					t.Fatalf("in parts of %d, the whole frame %d is held back", size, i)
				}
			}
		}
		check.Equal(t, strings.Join(sent, "") == all, true)
		check.Equal(t, strings.HasPrefix(sent[0], units[0]), true)
	}
}

// slowToClose is a connection whose Close waits until it is let go, as one over SSH may.
type slowToClose struct {
	net.Conn
	closing, letGo chan struct{}
}

func (s slowToClose) Close() error {
	close(s.closing)
	<-s.letGo
	return s.Conn.Close()
}

// Whatever waits on a stream spins for as long as its session is closed and the stream is not.
func TestNoStreamOutlastsItsSessionWhileTheConnectionCloses(t *testing.T) {
	for name, end := range map[string]func(*Client, net.Conn){
		"this side closes":    func(c *Client, _ net.Conn) { c.Close() },
		"the other hangs up":  func(_ *Client, far net.Conn) { far.Close() },
		"the other is broken": func(_ *Client, far net.Conn) { _, _ = io.WriteString(far, "not a header") },
	} {
		t.Run(name, func(t *testing.T) {
			near, far := net.Pipe()
			conn := slowToClose{near, make(chan struct{}), make(chan struct{})}
			go func() { _, _ = Serve(far, Welcome{}) }() // If it fails, so does Dial.
			client, _, err := Dial(conn)
			check.Must(t, err)
			stream, err := client.OpenStream()
			check.Must(t, err)
			var reading atomic.Bool
			reading.Store(true)
			go func() {
				defer reading.Store(false)
				_, _ = io.Copy(io.Discard, stream)
			}()
			go end(client, far)
			<-conn.closing
			check.Eventually(t, "no read waits on a closed session", func() bool { return !client.IsClosed() || !reading.Load() })
			close(conn.letGo)
			check.Eventually(t, "both have ended", func() bool { return client.IsClosed() && !reading.Load() })
		})
	}
}
