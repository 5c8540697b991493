package httpapi

import (
	"io"
	"net/http"
	"time"
)

// DropStalled aborts a request when a read from its client, or a write to it, blocks for longer than timeout.
// A transfer that makes progress, and a command that prints nothing, may take any time.
func DropStalled(timeout time.Duration, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := deadlines{http.NewResponseController(w), timeout}
		if r.Body != http.NoBody {
			// The deadline also applies when the server drains a body that the handler did not read.
			conn.expectRead()
			r = r.WithContext(r.Context())
			r.Body = &watchedBody{ReadCloser: r.Body, conn: conn}
		}
		next.ServeHTTP(watchedWriter{w, conn}, r)
		conn.expectWrite()
	})
}

type deadlines struct {
	*http.ResponseController
	timeout time.Duration
}

func (d deadlines) expectRead()  { _ = d.SetReadDeadline(time.Now().Add(d.timeout)) }
func (d deadlines) expectWrite() { _ = d.SetWriteDeadline(time.Now().Add(d.timeout)) }

type watchedBody struct {
	io.ReadCloser
	conn deadlines
	err  error
}

// Read sets no deadline after the end of the body: the server clears it then, to wait for a disconnect.
func (b *watchedBody) Read(p []byte) (n int, err error) {
	if b.err == nil {
		b.conn.expectRead()
		n, b.err = b.ReadCloser.Read(p)
	}
	return n, b.err
}

type watchedWriter struct {
	http.ResponseWriter
	conn deadlines
}

func (w watchedWriter) Write(p []byte) (int, error) {
	w.conn.expectWrite()
	return w.ResponseWriter.Write(p)
}

func (w watchedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
