package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/bom"
	"hermes-supervisor/internal/text/parse"
	"hermes-supervisor/internal/text/suggest"
	"hermes-supervisor/internal/text/truncate"
)

const (
	// maxQuoted is how much of a caller's own text an error repeats.
	maxQuoted = 60
	// A JSON body past smallBody waits for its turn, for largeTimeout at most.
	smallBody    = 64 << 10
	largeTimeout = 20 * time.Second
)

// largeBodies has the turns. They are the process's, as is the memory that they bound.
var (
	largeBodies  = make(chan struct{}, 2)
	largeBuffers sync.Pool
)

func invalid(problem string) error {
	return &sandbox.Error{Code: sandbox.CodeInvalid, Message: problem}
}

func tooLarge() error {
	return sandbox.Errorf(sandbox.CodeTooLarge, "the request is over the limit of %d MB of JSON; send large input with PUT /v1/files", MaxJSON>>20)
}

// writeJSON returns no error: one from writing means that the client has left.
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

// bodyError explains a failure to read a request's body.
func bodyError(err error) error {
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return sandbox.Errorf(CodeTooSlow, "the request's body stopped arriving; nothing was done")
	}
	return sandbox.Errorf(sandbox.CodeInvalid, "the request's body broke off, and nothing was done: %w", err)
}

// ReadBody returns a body of at most MaxJSON bytes, without a byte order mark.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > MaxJSON {
		return nil, tooLarge()
	}
	limited := http.MaxBytesReader(w, r.Body, MaxJSON)
	body, err := io.ReadAll(io.LimitReader(limited, smallBody))
	if err != nil {
		return nil, bodyError(err)
	}
	if len(body) == smallBody {
		body, err = readLarge(r.Context(), io.MultiReader(bytes.NewReader(body), limited))
	}
	return bom.Trim(body), err
}

// readLarge waits for a turn, and reuses its buffer, so that bodies which turn out too large
// leave no garbage.
func readLarge(ctx context.Context, body io.Reader) ([]byte, error) {
	select {
	case largeBodies <- struct{}{}:
		defer func() { <-largeBodies }()
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(largeTimeout):
		return nil, sandbox.Errorf(CodeBusy, "other large requests are still arriving, and this one was not run; try again")
	}
	buf, ok := largeBuffers.Get().(*bytes.Buffer)
	if !ok {
		buf = bytes.NewBuffer(make([]byte, 0, MaxJSON+bytes.MinRead))
	}
	defer largeBuffers.Put(buf)
	buf.Reset()
	if _, err := buf.ReadFrom(body); err != nil {
		return nil, bodyError(err)
	}
	return bytes.Clone(buf.Bytes()), nil
}

func readExecRequest(w http.ResponseWriter, r *http.Request) (ExecRequest, error) {
	var req ExecRequest
	body, err := ReadBody(w, r)
	if err != nil {
		return req, err
	}
	// The decoder would replace such bytes, and so run another command than the one sent.
	if !utf8.Valid(body) {
		return req, invalid("the body is not UTF-8; send binary input with PUT /v1/files")
	}
	var fields map[string]skipped
	if err := json.Unmarshal(body, &fields); err != nil {
		return req, jsonError(err)
	}
	known := []string{"command", "task", "workdir", "env", "stdin", "timeout", "background"}
	for name := range fields {
		if !slices.Contains(known, name) {
			return req, unknown("field", name, known)
		}
	}
	if err := json.Unmarshal(body, &req); err != nil {
		return req, jsonError(err)
	}
	return req, req.check()
}

// skipped is a JSON value that is not kept.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

func jsonError(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok || wrong.Field == "" {
		problem := "the body is not a JSON object"
		if !ok {
			problem += " (" + err.Error() + ")"
		}
		return invalid(problem + `; send one such as {"command": "ls"}`)
	}
	wanted := map[reflect.Kind]string{reflect.String: "a string", reflect.Float64: "a number", reflect.Bool: "true or false", reflect.Map: "an object of strings"}
	return sandbox.Errorf(sandbox.CodeInvalid, "%q has a JSON %s where it needs %s", wrong.Field, truncate.First(wrong.Value, maxQuoted), wanted[wrong.Type.Kind()])
}

func unknown(what, name string, known []string) error {
	name = truncate.First(name, maxQuoted)
	return sandbox.Errorf(sandbox.CodeInvalid, "unknown %s %q%s; this route takes: %s", what, name, suggest.Hint(name, known), strings.Join(known, ", "))
}

// query is a request's parameters.
type query struct{ url.Values }

// parseQuery refuses a parameter that is not known: with a misspelt task, the request would
// act on the default one.
func parseQuery(r *http.Request, known ...string) (query, error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return query{}, sandbox.Errorf(sandbox.CodeInvalid, "cannot read the query: %w; percent-encode its values", err)
	}
	for name := range values {
		if !slices.Contains(known, name) {
			return query{}, unknown("parameter", name, known)
		}
	}
	return query{values}, nil
}

// flag is off when it is absent, and on when it has no value.
func (q query) flag(name string) (bool, error) {
	if q.Get(name) == "" {
		return q.Has(name), nil
	}
	on, err := parse.Switch(q.Get(name))
	if err != nil {
		return false, sandbox.Errorf(sandbox.CodeInvalid, "%s: %w", name, err)
	}
	return on, nil
}

func (q query) number(name string, otherwise int64) (int64, error) {
	if q.Get(name) == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseInt(q.Get(name), 10, 64)
	if err != nil {
		return 0, sandbox.Errorf(sandbox.CodeInvalid, "%s: %q is not a whole number", name, truncate.First(q.Get(name), maxQuoted))
	}
	return n, nil
}
