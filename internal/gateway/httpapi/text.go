package httpapi

import (
	"cmp"
	"errors"
	"math"
	"net/http"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/patch"
	"hermes-supervisor/internal/text/search"
)

// PatchRequest is the body of POST /v1/patch.
type PatchRequest struct {
	Path string `json:"path"`
	Task string `json:"task,omitempty"`
	Old  string `json:"old_string"`
	// New is a pointer so that leaving it out is not taken for a deletion.
	New        *string `json:"new_string"`
	ReplaceAll bool    `json:"replace_all,omitempty"`
}

func (s *Server) patchFile(w http.ResponseWriter, r *http.Request) error {
	const example = `{"path": "app.py", "old_string": "DEBUG = True", "new_string": "DEBUG = False"}`
	q, err := parseQuery(r, "task")
	if err != nil {
		return err
	}
	req, err := readJSON[PatchRequest](w, r, example)
	if err != nil {
		return err
	}
	if req.Path == "" || req.Old == "" || req.New == nil {
		return invalid(`"path", "old_string" and "new_string" are all needed, and only the last may be empty; send a body such as ` + example)
	}
	at := sandbox.Path{Task: cmp.Or(req.Task, q.Get("task")), Path: req.Path}
	patched, err := s.opts.Service.Patch(r.Context(), at, patch.Edit{Old: req.Old, New: *req.New, All: req.ReplaceAll})
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, patched)
}

func (s *Server) searchFiles(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, "pattern", "target", "path", "file_glob", "literal", "ignore_case", "context", "limit", "task")
	if err != nil {
		return err
	}
	wanted, err := searchQuery(q)
	if err != nil {
		return err
	}
	found, err := s.opts.Service.Search(r.Context(), sandbox.Path{Task: q.Get("task"), Path: q.Get("path")}, wanted)
	if err != nil {
		return err
	}
	found.Lines = append([]search.Line{}, found.Lines...)
	return writeJSON(w, http.StatusOK, found)
}

func searchQuery(q query) (search.Query, error) {
	literal, literalErr := q.flag("literal")
	ignoreCase, caseErr := q.flag("ignore_case")
	around, aroundErr := q.number("context", 0)
	limit, limitErr := q.number("limit", 0)
	target := cmp.Or(q.Get("target"), "content")
	switch err := errors.Join(literalErr, caseErr, aroundErr, limitErr); {
	case err != nil:
		return search.Query{}, err
	case q.Get("pattern") == "":
		return search.Query{}, invalid("the parameter pattern is missing; add one such as ?pattern=TODO")
	case target != "content" && target != "files":
		return search.Query{}, invalid("target is content or files")
	case min(around, limit) < 0 || max(around, limit) > math.MaxInt32:
		return search.Query{}, invalid("context and limit are numbers of lines, and cannot be negative or that large")
	}
	return search.Query{
		Pattern: q.Get("pattern"), Names: target == "files", Literal: literal, IgnoreCase: ignoreCase,
		Glob: q.Get("file_glob"), Context: int(around), Limit: int(limit),
	}, nil
}
