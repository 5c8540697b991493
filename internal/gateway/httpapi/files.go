package httpapi

import (
	"errors"
	"io"
	"net/http"
	"sync"

	"hermes-supervisor/internal/sandbox"
)

// Folder is the answer of GET /v1/files for a folder.
type Folder struct {
	Entries []sandbox.FileInfo `json:"entries"`
}

func pathOf(r *http.Request, others ...string) (sandbox.Path, query, error) {
	q, err := parseQuery(r, append([]string{"path", "task"}, others...)...)
	if err == nil && q.Get("path") == "" {
		err = invalid("the parameter path is missing; add one such as ?path=/workspace/notes.txt")
	}
	return sandbox.Path{Task: q.Get("task"), Path: q.Get("path")}, q, err
}

func (s *Server) readFile(w http.ResponseWriter, r *http.Request) error {
	at, _, err := pathOf(r)
	if err != nil {
		return err
	}
	// The content is untrusted, so a browser must not render it as a page.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	body := &download{w: w}
	err = s.opts.Service.ReadFile(r.Context(), at, body)
	if err != nil && body.started {
		// The status has been sent, so only an aborted connection can tell the client that the file is
		// incomplete.
		panic(http.ErrAbortHandler)
	}
	if sandbox.CodeOf(err) != sandbox.CodeIsFolder {
		return err
	}
	entries, err := s.opts.Service.ListFolder(r.Context(), at)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, Folder{Entries: append([]sandbox.FileInfo{}, entries...)})
}

type download struct {
	w       io.Writer
	started bool
}

func (d *download) Write(p []byte) (int, error) {
	d.started = true
	return d.w.Write(p)
}

func (s *Server) writeFile(w http.ResponseWriter, r *http.Request) error {
	at, _, err := pathOf(r)
	if err != nil {
		return err
	}
	body := &upload{r: r.Body}
	info, err := s.opts.Service.WriteFile(r.Context(), at, body)
	if failure := body.end(); failure != nil {
		return bodyError(failure)
	}
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, info)
}

// upload wraps a request's body, to prevent reads after the handler has returned.
type upload struct {
	r io.Reader

	mu      sync.Mutex
	ended   bool
	failure error
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ended {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := u.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		u.failure = err
	}
	return n, err
}

// end forbids further reads, and returns the read error, if there was one.
func (u *upload) end() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ended = true
	return u.failure
}

func (s *Server) removeFile(w http.ResponseWriter, r *http.Request) error {
	at, q, err := pathOf(r, "recursive")
	if err != nil {
		return err
	}
	recursive, err := q.flag("recursive")
	if err != nil {
		return err
	}
	if err := s.opts.Service.Remove(r.Context(), at, recursive); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
