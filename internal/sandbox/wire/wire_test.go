package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestMessagesKeepEveryByte(t *testing.T) {
	sent := Request{Op: OpExec, Start: "/\xff", Command: Command{Line: "\xc3\x28 <&>\u2028", Secrets: []Exact{"A=\x80"}}}
	var stream bytes.Buffer
	if err := Send(NewWriter(&stream), KindRequest, sent); err != nil {
		t.Fatal(err)
	}
	frame, err := NewReader(iotest.OneByteReader(&stream), MaxRequest).Next()
	if err != nil {
		t.Fatal(err)
	}
	got, err := Decode[Request](frame, KindRequest)
	if diff := cmp.Diff(sent, got, cmpopts.EquateComparable(netip.AddrPort{})); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestAHugeFrameIsRefusedBeforeItIsRead(t *testing.T) {
	frames := NewReader(strings.NewReader("\x09\x7f\xff\xff\xff"), MaxPayload)
	if _, err := frames.Next(); !errors.Is(err, ErrProtocol) || cap(frames.buffer) > 0 {
		t.Fatalf("error %v, %d bytes held", err, cap(frames.buffer))
	}
}

func FuzzFrames(f *testing.F) {
	var valid bytes.Buffer
	w := NewWriter(&valid)
	_, err := w.Stream(KindStdout).Write([]byte("text"))
	if err = errors.Join(err, w.Signal(KindReady), Send(w, KindDone, Done{Exit: Exit{Code: 3}}), Send(w, KindFailure, FailureError{Message: "no"})); err != nil {
		f.Fatal(err)
	}
	f.Add(valid.Bytes())
	f.Add([]byte("\x09\xff\xff\xff\xff"))
	f.Add([]byte("\x0c\x00\x00\x00\x03[[["))
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 4096
		var again bytes.Buffer
		frames, chunk := NewReader(bytes.NewReader(data), limit), NewChunk()
		defer chunk.Release()
		for {
			frame, err := frames.Next()
			if cap(frames.buffer) > 4*limit {
				t.Fatalf("holds %d bytes", cap(frames.buffer))
			}
			if err != nil {
				break
			}
			_, doneErr := Decode[Done](frame, KindDone)
			_, failureErr := Decode[FailureError](frame, KindFailure)
			_, entryErr := Decode[File](frame, KindEntry)
			for _, err := range []error{doneErr, failureErr, entryErr} {
				if err != nil && !errors.Is(err, ErrProtocol) {
					t.Fatalf("untyped error: %v", err)
				}
			}
			if err := NewWriter(&again).SendChunk(frame.Kind, chunk, copy(chunk.Payload(), frame.Payload)); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.HasPrefix(data, again.Bytes()) {
			t.Fatal("the frames are not what was sent")
		}
	})
}

// FuzzSession answers a client's open channel with arbitrary bytes. It must end, and get no
// more than it was sent.
func FuzzSession(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x05\x03\x00\x00\x00\x00"))
	f.Add([]byte("\x00\x01\x00\x01\x00\x00\x00\x02\x00\x00\x00\x00"))
	f.Add([]byte("\x00\x01\x00\x0c\x00\x00\x00\x01\xff\xff\xff\xff\x00\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			_, _ = io.WriteString(server, Greeting+"\x01\x00\x00\x00\x02{}")
			_, _ = server.Read(make([]byte, 1))
			go io.Copy(io.Discard, server) //nolint:errcheck // It ends when the pipe is closed.
			_, _ = server.Write(data)
		}()
		session, _, err := Dial(client)
		if err != nil {
			t.Fatal(err)
		}
		defer session.Close()
		channel, err := session.OpenStream()
		if err != nil {
			t.Fatal(err)
		}
		_ = NewWriter(channel).Signal(KindGo) // The other side may have hung up already.
		if n, _ := io.Copy(io.Discard, channel); n > int64(len(data)) || session.NumStreams() > 1 {
			t.Fatalf("%d bytes from %d, %d channels", n, len(data), session.NumStreams())
		}
	})
}
