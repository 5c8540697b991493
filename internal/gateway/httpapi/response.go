package httpapi

import (
	"encoding/json"
	"io"
	"net/http"
)

// writeJSON always returns nil: a write error means that the client has disconnected.
func writeJSON[T any](w http.ResponseWriter, status int, body T) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = encode(w, body)
	return nil
}

func encode[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
