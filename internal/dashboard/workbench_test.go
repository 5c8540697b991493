package dashboard

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/testutil/check"
)

func (s *site) sh(line string) string {
	s.t.Helper()
	var out strings.Builder
	_, err := s.profile.Open(s.t, s.profile.Backend(), sandbox.Hooks{}).Exec(s.t.Context(), sandbox.Command{Line: line}, sandbox.Streams{Stdout: &out})
	check.Must(s.t, err)
	return out.String()
}

func TestOnlyTheTickedPathsAreRestoredWhateverTheirNames(t *testing.T) {
	s := openSite(t, running("default"))
	s.write(".env", "SOME_TOKEN=tok-1234\n")
	s.sh(`echo odd >'<b>
+%'; touch other tok-1234`)
	holds(t, s.post("/take-checkpoint", "name=first&files-only=on"), "200")
	s.sh("rm ./*")
	value := strconv.Quote(s.profile.Workspace() + "/<b>\n+%")
	holds(t, s.get("/checkpoint?service=gateway-default&id=first"), `/&lt;b&gt;\n&#43;%&#34;">`, "!/<b>", "/***", "!tok-1234")
	holds(t, s.post("/restore-paths", "id=first"), "422", "tick the paths")
	check.Equal(t, s.sh("ls"), "")
	holds(t, s.post("/restore-paths", "id=first&path="+url.QueryEscape(value)), "200", "To undo")
	check.Equal(t, s.sh("cat ./*; ls -b | wc -l"), "odd\n1\n")
	holds(t, s.post("/fork", "new-task=+twin+"), "200", "Made the task twin.")
	holds(t, s.post("/fork", "new-task=twin"), "422")
	holds(t, s.get("/checkpoint?service=gateway-default&id=none"), "refusal", "!Restore all")
}

func TestAJobWithOpenInputIsTypedAtOnlyWithTheTerminalOn(t *testing.T) {
	s := openSite(t, running("default"))
	service := s.profile.Open(t, s.profile.Backend(), sandbox.Hooks{})
	result, err := service.Exec(t.Context(), sandbox.Command{Line: "tr a-z A-Z", Background: true, StdinOpen: true}, sandbox.Streams{})
	check.Must(t, err)
	id := "id=" + result.Job.ID
	page := func() string { return s.get("/job?service=gateway-default&" + id) }
	s.Terminal = false
	holds(t, page(), "HERMES_DASHBOARD_TUI", `!action="type"`)
	s.Terminal = true
	holds(t, page(), "End the input", "data-refresh", "!Join")
	holds(t, s.post("/type", id+"&line=hello"), "200")
	holds(t, s.post("/type", id+"&end="), "200")
	_, err = service.WaitJob(t.Context(), result.Job.ID)
	check.Must(t, err)
	holds(t, page(), "<span>HELLO\n", "exited, code 0", "!data-refresh", `!action="type"`)
}

func TestAPageBehindALinkCannotUseTheDashboard(t *testing.T) {
	s := openSite(t, running("default"))
	for _, host := range []string{"localhost:9119", "token.localhost:9119"} {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/allow", nil)
		check.Must(t, err)
		r.Host, r.Header = host, http.Header{"Origin": {"http://token.localhost:8642"}, "Sec-Fetch-Site": {"same-site"}}
		response, err := http.DefaultClient.Do(r)
		check.Must(t, err)
		response.Body.Close()
		check.Equal(t, response.StatusCode, http.StatusForbidden)
	}
}

func TestTheOverviewSaysWhetherIsolationIsOn(t *testing.T) {
	s := openSite(t)
	s.report(&control.Status{Since: time.Now()})
	holds(t, s.get("/"), ">isolation off<")
	s.report(&control.Status{Since: time.Now(), Isolation: true, IsolationProblem: "the kernel has no Landlock"})
	holds(t, s.get("/"), ">isolation on<", "No agent can start", "has no Landlock")
}
