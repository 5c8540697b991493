package dashboard

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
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
	must(t, os.WriteFile(filepath.Join(dir, "a.env"), []byte("DSN=from-the-env-file\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "supervisor.yaml"), fmt.Appendf(nil, "data_dir: %[1]s\ngateway: {env_file: '%[1]s/{profile}.env'}\n", dir), 0o600))
	t.Setenv("SUPERVISOR_CONFIG", filepath.Join(dir, "supervisor.yaml"))
	t.Setenv("FORWARDED", "from-the-container")
	s := openSite(t, running("a"))
	s.write("profiles/a/config.yaml", "terminal: {docker_forward_env: [FORWARDED]}\n")
	all := s.stream("service=gateway-a")
	s.write("profiles/a/.env", "SET_LATER=hunter2-hunter2\n")
	s.log("a", "first: hunter2-hunter2 from-the-env-file from-the-container", "last: a hunter")
	holds(t, all("last"), "first: *** *** ***")
	holds(t, s.stream("service=gateway-a&search=hunter")("last"), "!first")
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
