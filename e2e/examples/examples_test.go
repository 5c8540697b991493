//go:build e2e

// Package examples builds the folders of examples/ as they are, and uses them as their pages say.
package examples

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

func build(t *testing.T, example string, buildArgs ...string) string {
	t.Helper()
	return harness.BuildFolder(t, filepath.Join(harness.Root(), "examples", example), append(buildArgs, "SUPERVISOR_IMAGE="+harness.Image())...)
}

func TestOwnAgent(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	image := build(t, "own-agent")
	c := harness.Start(t, harness.Options{Image: image, ImageDropIns: true, Docker: true})
	c.WaitState(t, "gateway-default", "running")

	// The agent gets the verbs, and hermesctl still reaches the supervisor's.
	c.Hermes(t, "profile", "list").Exits(2).Says("usage: hermes [-p PROFILE] ask")
	c.Exec(t, "hermesctl", "profile", "create", "coder").OK()
	c.Hermes(t, "-p", "coder", "ask", "true").Exits(1).Says("gateway start")
	c.Hermes(t, "-p", "coder", "gateway", "start").OK()

	c.Hermes(t, "-p", "coder", "ask", "mkdir -p app && cd app && echo hi >f").OK()
	c.Hermes(t, "-p", "coder", "ask", "pwd; cat f").Prints("/workspace/app\nhi")
	if got := c.Data.Read(t, "profiles/coder/sandboxes/docker/default/workspace/app/f"); got != "hi\n" {
		t.Errorf("the workspace's file holds %q", got)
	}
	if uid, _ := c.Data.Owner(t, "profiles/coder/inbox"); uid != 10000 {
		t.Errorf("the agent ran as uid %d", uid)
	}

	c.Restart(t)
	c.WaitState(t, "gateway-coder", "running")
	c.Hermes(t, "health").OK()
	c.Exec(t, "hermesctl", "-p", "coder", "logs").Says("ended with 0", "agent coder has stopped")

	// As the container's command, a word that is not on PATH is one of the agent's verbs.
	harness.Run(t, harness.Options{Image: image, ImageDropIns: true, Command: []string{"chat"}}).Exits(2).Says("usage: hermes [-p PROFILE] ask")
}

func TestPlainInit(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	image := build(t, "plain-init", "BASE_IMAGE="+harness.StandIn(t, "apt"))
	c := harness.Start(t, harness.Options{Image: image, NoData: true, Network: true})
	web := c.WaitState(t, "web", "running")
	url := "http://" + c.IP(t) + "/live/"
	served := func() bool { return strings.HasPrefix(get(url), "www-data was here") }
	harness.Eventually(t, "nginx serves the worker's page", served)
	c.Hermes(t, "health").OK()
	c.WaitLog(t, "GET /live/")

	// Workers that outlived their master would keep the port from the next one.
	c.Hermes(t, "service", "signal", "web", "KILL").OK()
	c.WaitService(t, "web", func(s control.Service) bool { return s.State == "running" && s.PID != web.PID })
	harness.Eventually(t, "nginx serves again", served)

	if code := c.Stop(t); code != 0 {
		t.Errorf("docker stop gave exit code %d", code)
	}
}

func get(url string) string {
	client := http.Client{Timeout: harness.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}
