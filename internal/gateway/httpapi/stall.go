package httpapi

import (
	"io"
	"net/http"
	"time"
)

// DropStalled ends a request whose client sends or takes nothing for this long while it is
// waited for. A transfer that moves, and a command that is silent, may take any time.
func DropStalled(patience time.Duration, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := deadlines{http.NewResponseController(w), patience}
		if r.Body != http.NoBody {
			// This also bounds the server's own reading of a body that was refused.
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
	patience time.Duration
}

func (d deadlines) expectRead()  { _ = d.SetReadDeadline(time.Now().Add(d.patience)) }
func (d deadlines) expectWrite() { _ = d.SetWriteDeadline(time.Now().Add(d.patience)) }

type watchedBody struct {
	io.ReadCloser
	conn deadlines
	err  error
}

// Read sets no deadline after the body's end: the server then lifts it, to watch for the
// client's leaving.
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
