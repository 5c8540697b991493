package server

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestNoAgentMayPauseOrResumeItself(t *testing.T) {
	s := &Server{UID: serviceUser}
	for agent, allowed := range map[string]bool{"": true, "default": false, "coder": false} {
		ctx := context.WithValue(t.Context(), peerKey{}, caller{uid: serviceUser, agent: agent})
		for _, verb := range []string{"pause", "resume"} {
			w := httptest.NewRecorder()
			s.routes().ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/profiles/"+cmp.Or(agent, "coder")+"/"+verb, nil))
			if (w.Code != http.StatusForbidden) != allowed {
				t.Errorf("%s by the agent of %q: %d", verb, agent, w.Code)
			}
		}
	}
}
