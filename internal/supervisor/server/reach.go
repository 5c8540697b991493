package server

import (
	"context"
	"net/http"
	"strings"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
)

// postReach runs doctor's trial as a profile's agent, which only root can start.
func (s *Server) postReach(w http.ResponseWriter, r *http.Request) {
	profile, err := profiles.CleanName(r.PathValue("name"))
	if err != nil {
		refuse(w, http.StatusBadRequest, control.CodeBadRequest, err.Error())
		return
	}
	if s.Isolation == nil {
		refuse(w, http.StatusBadRequest, control.CodeBadRequest, "isolation is off, so an agent reaches all that the service user does; set HERMES_ISOLATION=1")
		return
	}
	var others []string
	known := profile == profiles.Default
	for _, one := range s.Loop.Statuses() {
		if name, is := s.profileOf(one.Spec.Name); is && name == profile {
			known = true
		} else if is && name != profiles.Default {
			others = append(others, name)
		}
	}
	if !known {
		s.fail(w, &profiles.UnknownError{Name: profile})
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), 2*clientTimeout)
	defer cancel()
	printed, err := s.Launcher.Output(ctx, s.Isolation.Trial(profile, others))
	if err != nil {
		s.fail(w, err)
		return
	}
	answer(w, control.Lines{Lines: strings.FieldsFunc(printed, func(c rune) bool { return c == '\n' })})
}
