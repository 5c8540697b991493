package dashboard

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/internal/admin/redact"
	"hermes-supervisor/internal/logs/history"
	"hermes-supervisor/internal/testutil/check"
)

func TestALogIsFilteredAndFollowed(t *testing.T) {
	s := openSite(t, running("a"))
	s.log("a", "INFO disk (a) is fine", "ERROR the network is gone", "ERROR Disk (A) is full")
	until := s.stream("service=gateway-a&level=warning&search=disk+(a)")
	holds(t, until("is full"), `"level":"error"`, "!fine", "!network")
	s.log("a", "WARN disk (a) again")
	until("again")
	holds(t, s.get("/logs?service=gateway-a&level=loud"), "Unknown level")
	holds(t, s.get("/logs?service=gateway-a&search="+strings.Repeat("x", searchLimit+1)), "at most")
}

func TestASecretCannotBeSeenOrSearchedFor(t *testing.T) {
	dir := t.TempDir()
	check.Must(t, os.WriteFile(filepath.Join(dir, "a.env"), []byte("DSN=from-the-env-file\n"), 0o600))
	check.Must(t, os.WriteFile(filepath.Join(dir, "supervisor.yaml"), fmt.Appendf(nil, "data_dir: %[1]s\ngateway: {env: {BOT_TOKEN: from-the-yaml}, env_file: '%[1]s/{profile}.env'}\n", dir), 0o600))
	t.Setenv("SUPERVISOR_CONFIG", filepath.Join(dir, "supervisor.yaml"))
	t.Setenv("FORWARDED", "from-the-container")
	s := openSite(t, running("a"))
	s.write("profiles/a/config.yaml", "terminal: {docker_forward_env: [FORWARDED], docker_env: {NPM_TOKEN: from-docker-env}}\n")
	all := s.stream("service=gateway-a")
	s.write("profiles/a/.env", "SET_LATER=hunter2-hunter2\n")
	s.log("a", "first: hunter2-hunter2 from-the-env-file from-the-container from-the-yaml from-docker-env", "last: a hunter")
	holds(t, all("last"), "first: *** *** *** *** ***")
	holds(t, s.stream("service=gateway-a&search=hunter")("last"), "!first")
}

func TestASearchThatMatchesOnlyInsideASecretSendsNothing(t *testing.T) {
	s := openSite(t, running("a"))
	s.log("a", append(strings.Fields(strings.Repeat("hunter2-hunter2 ", 2*lineBurst)), "a hunter")...)
	filter, err := logFilter(url.Values{"search": {"hunter"}})
	check.Must(t, err)
	tail := &tail{batches: make(chan batch), secrets: func() redact.Secrets { return redact.Secrets{}.With("hunter2-hunter2") }}
	source := history.Service(s.profile.Home, "gateway-a")
	go tail.run(t.Context(), history.Query{Sources: []history.Source{source}, Filter: filter, Last: 3 * lineBurst, Follow: true})
	if first := <-tail.batches; len(first.Lines) != 1 || first.Lines[0].Text != "a hunter" {
		t.Errorf("the first event is %+v", first)
	}
}

func TestAFloodIsSampledAndABrowserThatReadsNothingHoldsNobodyUp(t *testing.T) {
	s := openSite(t, running("a"))
	s.log("a", "before")
	s.stream("service=gateway-a")
	until := s.stream("service=gateway-a")
	until("before")
	const count = 50_000
	s.log("a", append(strings.Fields(strings.Repeat("flood ", count)), "after")...)
	got := until("after")
	holds(t, got, "came too fast", "!before")
	if n := strings.Count(got, "flood"); n > count/10 {
		t.Errorf("%d lines were sent", n)
	}
}

func TestTheNumberOfLiveLogsIsLimited(t *testing.T) {
	s := openSite(t, running("a"))
	for range maxLogStreams {
		s.stream("service=gateway-a")
	}
	holds(t, s.get("/logs?service=gateway-a"), "32 live logs are open already")
	holds(t, s.get("/"), "All is well")
}
