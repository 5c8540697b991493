package server

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/supervisor/launch/launchtest"
	"hermes-supervisor/internal/supervisor/reconcile"
	"hermes-supervisor/internal/testutil/check"
)

func requestFrom(t *testing.T, who caller, pattern, name string) *http.Request {
	method, path, _ := strings.Cut(pattern, " ")
	r := httptest.NewRequestWithContext(context.WithValue(t.Context(), peerKey{}, who), method, path, nil)
	r.SetPathValue("name", name)
	return r
}

func TestEveryRouteHasARuleThatKeepsANamedAgentToItsOwn(t *testing.T) {
	f := serve(t)
	f.Apply(launchtest.Spec("gateway-coder", idle), launchtest.Spec("gateway-other", idle))
	s := &Server{Loop: f.Loop, S6: f.server.S6, UID: serviceUser, Gateways: new(reconcile.Gateways)}
	filtered := []string{"GET /v1/status", "GET /v1/health", "GET /v1/events"}
	for _, rt := range s.table() {
		if rt.allow == nil {
			t.Fatalf("%s has no rule", rt.pattern)
		}
		allowed := func(agent, name string) bool {
			if strings.Contains(rt.pattern, "/services/") {
				name = "gateway-" + name
			}
			return rt.allow(requestFrom(t, caller{serviceUser, agent}, rt.pattern, name)) == ""
		}
		own := strings.Contains(rt.pattern, "/services/") || strings.Contains(rt.pattern, "/sandbox-server/")
		if shown := slices.Contains(filtered, rt.pattern); allowed("coder", "other") != shown || allowed("coder", "coder") != (own || shown) {
			t.Errorf("%s: an agent is allowed its own: %t, another's: %t", rt.pattern, allowed("coder", "coder"), allowed("coder", "other"))
		}
		if allowed("default", "other") != allowed("", "other") {
			t.Errorf("%s treats the default profile's agent unlike the service user", rt.pattern)
		}
	}
}

func TestARouteWithNoRuleIsRefused(t *testing.T) {
	w := httptest.NewRecorder()
	guarded(nil, func(http.ResponseWriter, *http.Request) { t.Error("it was served") })(w, requestFrom(t, caller{}, "GET /v1/new", ""))
	check.Equal(t, w.Code, http.StatusForbidden)
}

func TestANamedAgentIsShownOnlyItsOwnServices(t *testing.T) {
	f := serve(t)
	for _, name := range []string{"gateway-coder", "gateway-other"} {
		spec := launchtest.Spec(name, "exit 3")
		spec.Oneshot = true
		f.Apply(spec)
		f.AwaitState(name, "failed")
	}
	for _, request := range []string{"GET /v1/status", "GET /v1/health", "GET /v1/events"} {
		var body string
		check.Eventually(t, request+" names its own", func() bool {
			w := httptest.NewRecorder()
			f.server.routes().ServeHTTP(deadlineless{w}, requestFrom(t, caller{serviceUser, "coder"}, request, ""))
			body = w.Body.String()
			return strings.Contains(body, "gateway-coder")
		})
		if strings.Contains(body, "gateway-other") {
			t.Errorf("%s shows another profile: %s", request, body)
		}
	}
}

// deadlineless lets a recorder take the deadlines that a stream of events sets.
type deadlineless struct{ *httptest.ResponseRecorder }

func (deadlineless) SetWriteDeadline(time.Time) error { return nil }
