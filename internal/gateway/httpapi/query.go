package httpapi

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/parse"
	"hermes-supervisor/internal/text/truncate"
)

// query is a request's parameters.
type query struct{ url.Values }

// flag reads a boolean parameter. It is false when absent, and true when present with no value.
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

// parseQuery rejects unknown parameters: if "task" were misspelt, the request would act on the default task.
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
