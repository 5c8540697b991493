package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/bom"
	"hermes-supervisor/internal/text/suggest"
	"hermes-supervisor/internal/text/truncate"
)

const (
	// maxQuoted is how much of a caller's own text an error repeats.
	maxQuoted = 60
	// A JSON body larger than smallBody waits for a slot in largeBodies, for largeTimeout at most.
	smallBody    = 64 << 10
	largeTimeout = 20 * time.Second
)

// largeBodies is a semaphore for reading large bodies. It is global, because it bounds the process's memory.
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

// readLarge waits for a slot, and reuses its buffer, so that bodies which turn out too large leave no
// garbage.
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
	req, err := readJSON[ExecRequest](w, r, `{"command": "ls"}`)
	if err != nil {
		return req, err
	}
	return req, req.check()
}

// readJSON reads a body that is one object with only the fields of the struct T. Its errors show the example.
func readJSON[T any](w http.ResponseWriter, r *http.Request, example string) (req T, err error) {
	body, err := ReadBody(w, r)
	if err != nil {
		return req, err
	}
	return decodeJSON[T](body, example)
}

func decodeJSON[T any](body []byte, example string) (req T, err error) {
	// The decoder would replace invalid bytes, and so run a different command from the one sent.
	if !utf8.Valid(body) {
		return req, invalid("the body is not UTF-8; send binary input with PUT /v1/files")
	}
	var fields map[string]skipped
	if err := json.Unmarshal(body, &fields); err != nil {
		return req, jsonError(err, example)
	}
	var known []string
	for field := range reflect.TypeFor[T]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		known = append(known, name)
	}
	for name := range fields {
		if !slices.Contains(known, name) {
			return req, unknown("field", name, known)
		}
	}
	if err := json.Unmarshal(body, &req); err != nil {
		return req, jsonError(err, example)
	}
	return req, nil
}

// skipped is a JSON value that is not kept.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

func jsonError(err error, example string) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok || wrong.Field == "" {
		problem := "the body is not a JSON object"
		if !ok {
			problem += " (" + err.Error() + ")"
		}
		return invalid(problem + "; send one such as " + example)
	}
	wanted := map[reflect.Kind]string{
		reflect.String: "a string", reflect.Float64: "a number", reflect.Bool: "true or false", reflect.Map: "an object of strings",
		reflect.Int: "a whole number", reflect.Int64: "a whole number", reflect.Uint16: "a whole number up to 65535", reflect.Slice: "an array", reflect.Struct: "an object",
	}
	return sandbox.Errorf(sandbox.CodeInvalid, "%q has a JSON %s where it needs %s", wrong.Field, truncate.First(wrong.Value, maxQuoted), wanted[wrong.Type.Kind()])
}

func unknown(what, name string, known []string) error {
	name = truncate.First(name, maxQuoted)
	return sandbox.Errorf(sandbox.CodeInvalid, "unknown %s %q%s; this route takes: %s", what, name, suggest.Hint(name, known), strings.Join(known, ", "))
}
