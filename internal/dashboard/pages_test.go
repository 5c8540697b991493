package dashboard

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/dashboard/auth"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func TestNoRouteAnswersWithoutSigningIn(t *testing.T) {
	for _, settings := range []auth.Settings{
		{Host: "127.0.0.1", Password: "sesame"},
		{Host: "0.0.0.0", OpenID: &auth.OpenID{Issuer: "http://127.0.0.1", ClientID: "id"}, Insecure: true},
	} {
		s := newSite(t, settings, running("default"))
		routes := s.routes()
		if routes["GET /terminal-socket"] == nil || routes["GET /metrics"] == nil {
			t.Fatal("the optional routes are not in the walk")
		}
		for pattern := range routes {
			_, path, _ := strings.Cut(strings.NewReplacer("{$}", "", "{file}", "app.js").Replace(pattern), " ")
			for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete} {
				response := s.open(method, path+"?service=gateway-default")
				response.Body.Close()
				if response.StatusCode != http.StatusUnauthorized {
					t.Errorf("%s %s: %s", method, path, response.Status)
				}
			}
		}
	}
}

func TestAGetChangesNothing(t *testing.T) {
	s := openSite(t, running("default"))
	for _, path := range []string{
		"/start", "/stop", "/restart", "/create", "/delete", "/kill-job", "/reset", "/allow", "/type",
		"/take-checkpoint", "/delete-checkpoint", "/restore", "/restore-paths", "/fork", "/expose", "/revoke",
	} {
		holds(t, s.get(path+"?service=gateway-default&name=x"), "Method Not Allowed")
	}
}

func TestTheHeadlineSaysWhatIsWorst(t *testing.T) {
	with := func(change func(*control.Service)) control.Service {
		s := running("a")
		change(&s)
		return s
	}
	s := openSite(t)
	for headline, status := range map[string]*control.Status{
		"All is well":         {Services: []control.Service{running("a")}},
		"No agent is running": {Services: []control.Service{with(func(s *control.Service) { s.State, s.Wanted = "stopped", "down" })}},
		"a has failed":        {Services: []control.Service{with(func(s *control.Service) { s.State = "failed" })}},
		"a is paused":         {Services: []control.Service{with(func(s *control.Service) { s.Paused = true })}},
		"a is slow to start":  {Services: []control.Service{with(func(s *control.Service) { s.State = "starting" })}},
		"a cannot start yet":  {Services: []control.Service{with(func(s *control.Service) { s.State = "waiting" })}},
		"z keeps crashing, and 1 other needs attention": {Services: []control.Service{
			with(func(s *control.Service) { s.Healthy = false }), crashing("z"),
		}},
		"The gateways are being restored": {Restoring: true, Services: []control.Service{running("a")}},
		"On standby":                      {Standby: "another container has the volume"},
		"The configuration has an error":  {ConfigError: "line 3"},
		"The supervisor does not answer":  nil,
	} {
		s.report(status)
		holds(t, s.get("/"), ">"+headline+"</h1>")
	}
}

func TestACrashShowsItsFinalOutputAsTextAndWithoutSecrets(t *testing.T) {
	service := crashing("a")
	service.Reason = "<i>probe</i> said tok-1234-abcd"
	s := openSite(t, service)
	s.write("profiles/a/.env", "ANYTHING=tok-1234-abcd\n")
	for range 3 {
		s.log("a", "starting", "<b>refused</b> \x1b[31mtok-1234-abcd")
	}
	page := s.get("/")
	holds(t, page, `<span>starting</span><span>&lt;b&gt;refused&lt;/b&gt; \x1b[31m***</span></pre>`, "!tok-1234", "!<i>")
	if n := strings.Count(page, "refused"); n != 1 {
		t.Errorf("the line is there %d times", n)
	}
	s.write("profiles/a/.env", "BROKEN=\"no end\n")
	holds(t, s.get("/?service=gateway-a"), "said ***", "!tok-1234", "!<i>")
}

func TestGatewaysDegradedForOneReasonShareACard(t *testing.T) {
	restarted := running("c")
	restarted.Started = time.Now()
	s := openSite(t)
	for _, name := range []string{"a", "b", "c"} {
		s.write("profiles/"+name+"/gateway_state.json", `{"gateway_state": "degraded", "reason": "no engine", "updated_at": 1000000000}`)
	}
	s.report(&control.Status{Services: []control.Service{running("a"), running("b"), restarted}})
	holds(t, s.get("/"), "a is degraded, and 1 other needs", "no engine", `The same goes for <a href="?service=gateway-b">b</a>.`, "!problem-gateway-b")
}

func TestThePageDoesNotGrowWithAThousandProfiles(t *testing.T) {
	var services []control.Service
	for i := range 1000 {
		services = append(services, crashing(fmt.Sprintf("p%03d", i)))
	}
	s := openSite(t, services...)
	page := s.get("/")
	holds(t, page, "1–50 of 1000", "994 more need attention", "!row-gateway-p050")
	if len(page) > 150<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
	holds(t, s.get("/?profiles=99999999999"), "951–1000 of 1000", "row-gateway-p999")
	holds(t, s.get("/?profiles=-3&q=P77"), "row-gateway-p777", "!row-gateway-p000")
	holds(t, s.get("/?show=stopped"), "No profile matches")
}

func TestAskingForWhatComesAfterAVersionWaitsForIt(t *testing.T) {
	s := openSite(t, running("a"))
	snapshot, _ := s.monitor.Latest()
	go s.report(&control.Status{Services: []control.Service{crashing("a")}})
	holds(t, s.get(fmt.Sprintf("/?after=%d", snapshot.Version)), "a keeps crashing")
}

func TestOnlyAKnownServiceIsRead(t *testing.T) {
	s := openSite(t, running("default"))
	s.write("private/current", "private\n")
	holds(t, s.get("/logs?service=../../private"), "no such service")
	holds(t, s.get("/?service=../../private"), "There is no service")
	holds(t, s.get("/sandboxes?service=gateway-Default"), "is not a profile")
	holds(t, s.get("/assets/..%2ftemplates%2fframe.html"), "not found")
}

func TestAJobAndItsOutputAreShownWithoutSecrets(t *testing.T) {
	s := openSite(t, running("default"))
	s.write(".env", "SOME_TOKEN=tok-1234\n")
	service := s.profile.Open(t, s.profile.Backend(), sandbox.Hooks{})
	result, err := service.Exec(t.Context(), sandbox.Command{Line: "echo '<b>' tok-1234; exit 3", Background: true}, sandbox.Streams{})
	check.Must(t, err)
	_, err = service.WaitJob(t.Context(), result.Job.ID)
	check.Must(t, err)
	holds(t, s.get("/sandboxes?service=gateway-default"), "exited, code 3", "!tok-1234", "!<b>")
	holds(t, s.get("/job?service=gateway-default&id="+result.Job.ID), "<span>&lt;b&gt; ***\n", "!tok-1234")
}
