package httpapi

import (
	"cmp"
	"net/http"
	"time"

	"hermes-supervisor/internal/sandbox"
)

// LinkRequest is the body of POST /v1/links.
type LinkRequest struct {
	Port int    `json:"port"`
	Task string `json:"task,omitempty"`
	// Seconds is how long the link lasts. Nil means an hour.
	Seconds *float64 `json:"seconds,omitempty"`
}

// Life returns the request's duration. One that is out of range stays so, for the Service to refuse.
func (req LinkRequest) Life() time.Duration {
	if req.Seconds == nil {
		return sandbox.DefaultLinkLife
	}
	return max(1, time.Duration(min(*req.Seconds, 2*sandbox.MaxLinkLife.Seconds())*float64(time.Second)))
}

// LinkList is the answer of GET and DELETE under /v1/links.
type LinkList struct {
	Links []sandbox.Link `json:"links"`
}

func (s *Server) listLinks(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, "task")
	if err != nil {
		return err
	}
	links, err := s.opts.Service.Links(r.Context())
	if err != nil {
		return err
	}
	list := LinkList{Links: []sandbox.Link{}}
	for _, link := range links {
		if link.Task == cmp.Or(q.Get("task"), link.Task) {
			list.Links = append(list.Links, link)
		}
	}
	return writeJSON(w, http.StatusOK, list)
}

func (s *Server) expose(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, "task")
	if err != nil {
		return err
	}
	req, err := readJSON[LinkRequest](w, r, `{"port": 3000}`)
	if err != nil {
		return err
	}
	link, err := s.opts.Service.Expose(r.Context(), sandbox.Endpoint{Task: cmp.Or(req.Task, q.Get("task")), Port: req.Port}, req.Life())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, link)
}

func (s *Server) unexpose(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r, "task")
	if err != nil {
		return err
	}
	which, err := sandbox.ParseLinkFilter(q.Get("task"), r.PathValue("which"))
	if err != nil {
		return err
	}
	links, err := s.opts.Service.Unexpose(r.Context(), which)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, LinkList{Links: links})
}
