package httpapi

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"

	"hermes-supervisor/internal/sandbox"
)

func (s *Server) readTar(w http.ResponseWriter, r *http.Request) error {
	at, _, err := pathOf(r)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-tar")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	body := &download{w: w}
	if err = s.opts.Service.ReadTar(r.Context(), at, body); err != nil && body.started {
		panic(http.ErrAbortHandler) // An archive that is cut between two files would look whole.
	}
	return err
}

func (s *Server) writeTar(w http.ResponseWriter, r *http.Request) error {
	at, _, err := pathOf(r)
	if err != nil {
		return err
	}
	archive, err := uncompressed(r.Body)
	if err != nil {
		return err
	}
	body := &upload{r: archive}
	err = s.opts.Service.WriteTar(r.Context(), at, body)
	if failure := body.end(); failure != nil {
		return sandbox.Errorf(sandbox.CodeOf(bodyError(failure)), "the archive broke off or is damaged: %w. The files before that point were written; send it again", failure)
	}
	if err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// uncompressed returns the tar in a body that may be gzipped.
func uncompressed(body io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(body)
	start, err := buffered.Peek(2)
	switch {
	case len(start) == 0 && errors.Is(err, io.EOF):
		return nil, invalid("the body is empty; send a tar archive, as in: tar -c src | curl -T - URL")
	case err != nil && !errors.Is(err, io.EOF):
		return nil, bodyError(err)
	case !bytes.Equal(start, []byte{0x1f, 0x8b}):
		return buffered, nil
	}
	archive, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, bodyError(err)
	}
	return archive, nil
}
