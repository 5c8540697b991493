package egress

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"hermes-supervisor/internal/sandbox/egress/rules"
)

func FuzzHello(f *testing.F) {
	f.Add([]byte(hello(f, "a.example")))
	f.Add([]byte(hello(f, "")))
	f.Fuzz(func(t *testing.T, data []byte) {
		name, read, err := readServerName(bytes.NewReader(data))
		again, _, otherErr := readServerName(iotest.OneByteReader(bytes.NewReader(data)))
		if !bytes.HasPrefix(data, read) || name != again || (err == nil) != (otherErr == nil) {
			t.Fatalf("whole, it is %q (%v); byte by byte, %q (%v)", name, err, again, otherErr)
		}
	})
}

// What is passed on must be one request to another parser too, and for the same host.
func FuzzRequest(f *testing.F) {
	f.Add("GET http://a.example/b?c HTTP/1.1\r\nHost: a.example\r\nProxy-Connection: close\r\n\r\n")
	f.Add("POST / HTTP/1.1\nhost:a\nTransfer-Encoding: chunked\n\n3;x\r\nabc\r\n0\r\nA: b\r\n\r\nGET")
	f.Add("PUT / HTTP/1.0\r\nContent-Length: 2\r\nUpgrade: h2c\r\n\r\nabGET")
	f.Fuzz(func(t *testing.T, text string) {
		in, sent := bufio.NewReader(strings.NewReader(text)), new(bytes.Buffer)
		r, err := readRequest(in)
		_, _, path := cutURL(r.uri)
		if err != nil || r.method == http.MethodConnect || !strings.HasPrefix(path, "/") || r.writeHead(sent, path, "") != nil || r.copyBody(sent, in) != nil {
			return
		}
		theirs := bufio.NewReader(bytes.NewReader(sent.Bytes()))
		parsed, err := http.ReadRequest(theirs)
		if err == nil {
			_, err = io.Copy(io.Discard, parsed.Body)
		}
		if rest, _ := io.ReadAll(theirs); err == nil && (parsed.Host != r.host || len(rest) > 0) {
			t.Fatalf("%q is for %q, but net/http reads %q and leaves %q", sent, r.host, parsed.Host, rest)
		}
	})
}

func FuzzSOCKS(f *testing.F) {
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x03\x09a.example\x01\xbb"))
	f.Add([]byte("\x05\x02\x02\x00\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x16"))
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x04" + strings.Repeat("\xfd", 18)))
	f.Fuzz(func(t *testing.T, data []byte) {
		target, err := readSOCKS(bytes.NewReader(data), io.Discard)
		if again, otherErr := rules.ParseTarget(target.String(), 0); err == nil && (otherErr != nil || again != target || target.Port == 0) {
			t.Fatalf("%q gives the target %q", data, target)
		}
	})
}
