package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"hermes-supervisor/internal/sandbox"
)

// TaskList is the answer of GET /v1/tasks.
type TaskList struct {
	Tasks []sandbox.Sandbox `json:"tasks"`
}

func (s *Server) listTasks(w http.ResponseWriter, r *http.Request) error {
	// "task" is accepted for clients that send it with every request.
	if _, err := parseQuery(r, "task"); err != nil {
		return err
	}
	sandboxes, err := s.opts.Service.List(r.Context(), false)
	if err != nil {
		return err
	}
	list := TaskList{Tasks: append([]sandbox.Sandbox{}, sandboxes...)}
	slices.SortStableFunc(list.Tasks, func(a, b sandbox.Sandbox) int { return strings.Compare(a.Task, b.Task) })
	return writeJSON(w, http.StatusOK, list)
}
