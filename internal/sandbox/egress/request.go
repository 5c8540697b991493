package egress

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// maxHead bounds a request's line and headers.
const maxHead = 64 << 10

// errMalformed is in the error for a request that the relay and a host might read differently.
var errMalformed = errors.New("not a plain HTTP/1 request")

// request is the head of an HTTP/1 request. net/http would drop the Host header of a request to a
// proxy, which must be checked, and would respell and reorder the others.
type request struct {
	method, uri, version string
	// fields are the header lines to pass on.
	fields []string
	// host is the Host header, if hasHost.
	host    string
	hasHost bool
	// length is that of the body, unless it is chunked.
	length           int64
	chunked, upgrade bool
}

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errMalformed, fmt.Sprintf(format, args...))
}

// readRequest returns io.EOF only if the input ends before a request begins.
func readRequest(in *bufio.Reader) (r request, err error) {
	room, line := maxHead, ""
	for line == "" {
		if _, err := in.Peek(1); err != nil {
			return r, err
		}
		if line, err = readLine(in, &room); err != nil {
			return r, err
		}
	}
	words := strings.Split(line, " ")
	if len(words) != 3 || !httpguts.ValidHeaderFieldName(words[0]) || words[1] == "" || strings.Contains(line, "\t") ||
		words[2] != "HTTP/1.1" && words[2] != "HTTP/1.0" {
		return r, malformed("it begins with %.40q", line)
	}
	r.method, r.uri, r.version = words[0], words[1], words[2]
	lines, err := readFields(in, &room)
	if err != nil {
		return r, err
	}
	return r, r.setFields(lines)
}

// readLine takes the line's length from room.
func readLine(in *bufio.Reader, room *int) (string, error) {
	var line []byte
	for {
		part, err := in.ReadSlice('\n')
		if *room -= len(part); *room < 0 {
			return "", malformed("its head is over %d kB", maxHead>>10)
		}
		switch line = append(line, part...); {
		case err == io.EOF:
			return "", io.ErrUnexpectedEOF
		case err == nil:
			text := string(bytes.TrimSuffix(line[:len(line)-1], []byte("\r")))
			if !httpguts.ValidHeaderFieldValue(text) {
				return "", malformed("a line holds a control character")
			}
			return text, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return "", err
		}
	}
}

// readFields reads headers or trailers, and the empty line after them.
func readFields(in *bufio.Reader, room *int) (lines []string, err error) {
	for {
		line, err := readLine(in, room)
		if line == "" {
			return lines, err
		}
		if name, _, found := strings.Cut(line, ":"); !found || !httpguts.ValidHeaderFieldName(name) {
			return nil, malformed("a header has no name")
		}
		lines = append(lines, line)
	}
}

func (r *request) setFields(lines []string) error {
	framed := false
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		switch name, value = strings.ToLower(name), strings.Trim(value, " \t"); name {
		case "host":
			if r.hasHost {
				return malformed("it has two Host headers")
			}
			r.host, r.hasHost = value, true
		case "content-length", "transfer-encoding":
			length, err := strconv.ParseUint(value, 10, 63)
			r.chunked = name == "transfer-encoding"
			if framed || r.chunked && (!strings.EqualFold(value, "chunked") || r.version != "HTTP/1.1") || !r.chunked && err != nil {
				return malformed("the length of its body is unclear")
			}
			r.length, framed = int64(length), true
		case "upgrade":
			// Each request of HTTP/2 names its own host, which the relay could not see. The client goes on with HTTP/1.
			if strings.Contains(strings.ToLower(value), "h2") {
				continue
			}
			r.upgrade = true
		case "proxy-connection", "proxy-authorization":
			continue
		}
		r.fields = append(r.fields, line)
	}
	return nil
}

// cutURL returns the parts of an absolute URL. The scheme is in lower case, and empty if uri is no such URL.
func cutURL(uri string) (scheme, authority, path string) {
	scheme, rest, found := strings.Cut(uri, "://")
	if !found || strings.HasPrefix(uri, "/") || scheme == "" {
		return "", "", uri
	}
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		rest, path = rest[:end], rest[end:]
	}
	return strings.ToLower(scheme), rest[strings.LastIndexByte(rest, '@')+1:], "/" + strings.TrimPrefix(path, "/")
}

// writeHead writes the request for uri. extra is further header lines, each with its line break.
func (r *request) writeHead(w io.Writer, uri, extra string) error {
	_, err := io.WriteString(w, r.method+" "+uri+" "+r.version+"\r\n"+extra+joinFields(r.fields))
	return err
}

func joinFields(lines []string) string { return strings.Join(append(lines, "\r\n"), "\r\n") }

// copyBody writes chunks anew, so that the host finds the body's end where the relay does.
func (r *request) copyBody(w io.Writer, in *bufio.Reader) error {
	if !r.chunked {
		if _, err := io.CopyN(w, in, r.length); !errors.Is(err, io.EOF) {
			return err
		}
		return io.ErrUnexpectedEOF
	}
	chunks := httputil.NewChunkedWriter(w)
	if _, err := io.Copy(chunks, httputil.NewChunkedReader(in)); err != nil {
		return err
	}
	room := maxHead
	trailers, err := readFields(in, &room)
	if err == nil {
		_, err = io.WriteString(w, "0\r\n"+joinFields(trailers))
	}
	return err
}
