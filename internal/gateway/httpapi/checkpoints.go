package httpapi

import (
	"bytes"
	"cmp"
	"net/http"

	"hermes-supervisor/internal/sandbox"
)

// CheckpointList is the answer of GET /v1/checkpoints.
type CheckpointList struct {
	Checkpoints []sandbox.Checkpoint `json:"checkpoints"`
}

// CheckpointRequest is the body of POST /v1/checkpoints.
type CheckpointRequest struct {
	Task      string `json:"task,omitempty"`
	Name      string `json:"name,omitempty"`
	FilesOnly bool   `json:"files_only,omitempty"`
}

// RestoreRequest is the body of POST /v1/checkpoints/{id}/restore.
type RestoreRequest struct {
	Task      string   `json:"task,omitempty"`
	Paths     []string `json:"paths,omitempty"`
	FilesOnly bool     `json:"files_only,omitempty"`
}

// ForkRequest is the body of POST /v1/sandbox/fork.
type ForkRequest struct {
	// Task is the new one. The query names the one to fork.
	Task      string `json:"task"`
	From      string `json:"from,omitempty"`
	FilesOnly bool   `json:"files_only,omitempty"`
}

// readTaskAndBody reads the query's task, and a body that may be left out.
func readTaskAndBody[T any](w http.ResponseWriter, r *http.Request, example string) (task string, req T, err error) {
	q, err := parseQuery(r, "task")
	if err != nil {
		return "", req, err
	}
	body, err := ReadBody(w, r)
	if err == nil && len(bytes.TrimSpace(body)) > 0 {
		req, err = decodeJSON[T](body, example)
	}
	return q.Get("task"), req, err
}

func oneTask(inQuery, inBody string) (string, error) {
	if inQuery != "" && inBody != "" && inQuery != inBody {
		return "", invalid("the query and the body name different tasks; name it once")
	}
	return cmp.Or(inQuery, inBody), nil
}

func (s *Server) listCheckpoints(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, "task")
	if err != nil {
		return err
	}
	list, err := s.opts.Service.Checkpoints(r.Context(), q.Get("task"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, CheckpointList{Checkpoints: list})
}

func (s *Server) createCheckpoint(w http.ResponseWriter, r *http.Request) error {
	task, req, err := readTaskAndBody[CheckpointRequest](w, r, `{"name": "before-upgrade"}`)
	if err == nil {
		task, err = oneTask(task, req.Task)
	}
	if err != nil {
		return err
	}
	made, err := s.opts.Service.CreateCheckpoint(r.Context(), sandbox.CheckpointRequest{Task: task, Name: req.Name, FilesOnly: req.FilesOnly})
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, made)
}

func (s *Server) diffCheckpoint(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, "task")
	if err != nil {
		return err
	}
	diff, err := s.opts.Service.DiffCheckpoint(r.Context(), sandbox.CheckpointRequest{Task: q.Get("task"), ID: r.PathValue("id")})
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, diff)
}

func (s *Server) restoreCheckpoint(w http.ResponseWriter, r *http.Request) error {
	task, req, err := readTaskAndBody[RestoreRequest](w, r, `{"paths": ["src"]}`)
	if err == nil {
		task, err = oneTask(task, req.Task)
	}
	if err != nil {
		return err
	}
	restored, err := s.opts.Service.RestoreCheckpoint(r.Context(), sandbox.CheckpointRequest{Task: task, ID: r.PathValue("id"), Paths: req.Paths, FilesOnly: req.FilesOnly})
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, restored)
}

func (s *Server) deleteCheckpoint(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, "task")
	if err != nil {
		return err
	}
	if err := s.opts.Service.DeleteCheckpoint(r.Context(), sandbox.CheckpointRequest{Task: q.Get("task"), ID: r.PathValue("id")}); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *Server) fork(w http.ResponseWriter, r *http.Request) error {
	source, req, err := readTaskAndBody[ForkRequest](w, r, `{"task": "second-try"}`)
	if err != nil {
		return err
	}
	forked, err := s.opts.Service.Fork(r.Context(), sandbox.CheckpointRequest{Task: source, NewTask: req.Task, ID: req.From, FilesOnly: req.FilesOnly})
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, forked)
}
