package httpapi

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox/ops"
	"hermes-supervisor/internal/testutil/check"
)

func TestEveryRouteHasAnAccessRuleThatKeepsOutOtherAgents(t *testing.T) {
	s := NewServer(Options{KeyDir: t.TempDir()})
	defer s.Close()
	check.Equal(t, len(access), len(s.routes()))
	for _, rt := range append(s.routes(), route{method: http.MethodPost, path: "/mcp/"}) {
		if access[rt.method+" "+strings.TrimSuffix(rt.path, "/")] == ops.NoAccess {
			t.Errorf("%s %s has no rule in access.go", rt.method, rt.path)
		}
		w := httptest.NewRecorder()
		s.ServeHTTP(w, httptest.NewRequestWithContext(ops.WithAccess(t.Context(), ops.NoAccess), cmp.Or(rt.method, http.MethodGet), rt.path, nil))
		if w.Code != http.StatusForbidden {
			t.Errorf("%s %s answers another profile's agent with %d", rt.method, rt.path, w.Code)
		}
	}
}

func TestARouteWithNoRuleIsRefused(t *testing.T) {
	w := httptest.NewRecorder()
	route{http.MethodGet, "/v1/new", describe}.guarded().ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/new", nil))
	check.Equal(t, w.Code, http.StatusForbidden)
}
