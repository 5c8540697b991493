package dashboard

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed assets templates
var files embed.FS

func parseTemplates() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"span": span, "count": count, "size": size, "memory": memory, "percent": percent}).ParseFS(files, "templates/*.html"))
}

func render[T any](s *server, w http.ResponseWriter, r *http.Request, status int, name string, view T) {
	var page bytes.Buffer
	if err := s.templates.ExecuteTemplate(&page, name, view); err != nil {
		s.Log.Error().Err(err).Str("template", name).Msg("cannot render a page")
		http.Error(w, "The page could not be drawn. For the reason: hermesctl logs --service dashboard", http.StatusInternalServerError)
		return
	}
	send(w, r, status, "text/html; charset=utf-8", page.Bytes())
}

// send writes a response, compressed if possible, because a phone fetches the page every few seconds.
func send(w http.ResponseWriter, r *http.Request, status int, kind string, body []byte) {
	deadlines := http.NewResponseController(w)
	_ = deadlines.SetWriteDeadline(time.Now().Add(writeTimeout)) // This fails only on a writer that is not a network connection.
	w.Header().Set("Content-Type", kind)
	w.Header().Set("Vary", "Accept-Encoding")
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.WriteHeader(status)
		_, _ = w.Write(body)
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	w.WriteHeader(status)
	zipper, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	_, _ = zipper.Write(body)
	_ = zipper.Close()
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	body, err := files.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	tag := fmt.Sprintf(`W/"%.8x"`, sha256.Sum256(body))
	w.Header().Set("Cache-Control", "private, no-cache")
	w.Header().Set("ETag", tag)
	if r.Header.Get("If-None-Match") == tag {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	send(w, r, http.StatusOK, mime.TypeByExtension(path.Ext(name)), body)
}
