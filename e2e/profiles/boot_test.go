//go:build e2e

// Package profiles_test drives profiles, their intent and their commands on the built image.
package profiles_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

// foreignGateway treats gateway_state.json as its own, as an agent does. On TERM it also copies
// the planned-stop marker, to show that it was there in time.
const foreignGateway = `
gateway:
  command: |
    trap 'cp .gateway-planned-stop.json marker-seen 2>/dev/null; echo "{\"gateway_state\":\"stopped\"}" > gateway_state.json; exit 0' TERM
    echo '{"gateway_state":"starting"}' > gateway_state.json
    echo "hello from $HERMES_PROFILE in $PWD"
    echo $$ > up
    sleep 100000 & wait
`

const (
	wantedUp   = `{"desired_state": "running"}`
	wantedDown = `{"desired_state": "stopped"}`
)

func volumeWith(t *testing.T, files map[string]string) *harness.Data {
	data := harness.BindData(t)
	harness.Must(t, os.Chown(data.Dir, 10000, 10000))
	for name, text := range files {
		data.Write(t, name, text)
	}
	return data
}

func inProfile(profile, file string) string {
	if profile == "default" {
		return file
	}
	return "profiles/" + profile + "/" + file
}

// awaitForeign waits until a foreignGateway has set its trap and overwritten its state file.
func awaitForeign(t *testing.T, c *harness.Container, profile string) control.Service {
	t.Helper()
	service := c.WaitState(t, "gateway-"+profile, "running")
	harness.Eventually(t, profile+" is up", func() bool {
		return c.Data.Read(t, inProfile(profile, "up")) == fmt.Sprintln(service.PID) &&
			strings.Contains(c.Data.Read(t, inProfile(profile, "gateway_state.json")), "starting")
	})
	return service
}

// requireWanted waits for these gateways to be registered, and requires each to be wanted up or down.
func requireWanted(t *testing.T, c *harness.Container, want map[string]string) {
	t.Helper()
	got := map[string]control.Service{}
	harness.Eventually(t, "the gateways are registered", func() bool {
		for _, s := range c.Status(t).Services {
			if want[s.Profile] != "" {
				got[s.Profile] = s
			}
		}
		return len(got) == len(want)
	})
	for profile, wanted := range want {
		if s := got[profile]; s.Wanted != wanted || wanted == "down" && s.PID != 0 {
			t.Fatalf("%s should be %s: %+v", profile, wanted, s)
		}
	}
}

func requireText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestIntentSurvivesAGatewayThatRewritesItsState(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: foreignGateway})
	c.Hermes(t, "profile", "create", "coder").OK()
	c.Hermes(t, "-p", "coder", "gateway", "start").OK()
	awaitForeign(t, c, "coder")

	c.Stop(t)
	requireText(t, c.Data.Read(t, "profiles/coder/gateway_state.json"), `"desired_state": "running"`, `"gateway_state": "stopped"`)
	for _, file := range []string{".gateway-intent", ".gateway-planned-stop.json"} {
		if c.Data.Exists("profiles/coder/" + file) {
			t.Errorf("a shutdown left %s", file)
		}
	}
	c.Start(t)
	awaitForeign(t, c, "coder")

	c.Kill(t)
	c.Start(t)
	requireWanted(t, c, map[string]string{"default": "up", "coder": "up"})

	c.Sh(t, "hermes gateway stop --no-wait && hermes gateway stop -p coder --no-wait").OK()
	c.Kill(t)
	c.Start(t)
	requireWanted(t, c, map[string]string{"default": "down", "coder": "down"})
	c.WaitLog(t, "hermes gateway start")

	c.Stop(t)
	c.Data.Write(t, "profiles/coder/gateway_state.json", wantedUp)
	c.Start(t)
	requireWanted(t, c, map[string]string{"default": "down", "coder": "up"})
}

func TestBootReadsStateFilesInAnyCondition(t *testing.T) {
	t.Parallel()
	data := volumeWith(t, map[string]string{
		"profiles/empty/gateway_state.json":    "",
		"profiles/cut/gateway_state.json":      `{"desired_state": "runn`,
		"profiles/list/gateway_state.json":     "[]",
		"profiles/null/gateway_state.json":     "null",
		"profiles/huge/gateway_state.json":     wantedUp,
		"profiles/folder/gateway_state.json/x": "",
		"profiles/windows/gateway_state.json":  "\uFEFF{\r\n\"gateway_state\": \"Running\"\r\n}\r\n",
		"profiles/windows/gateway.pid":         "1",
		"profiles/windows/processes.json":      "[]",
		"profiles/idle/notes.txt":              "",
		"profiles/Not A Name/notes.txt":        "",
	})
	harness.Must(t, os.Truncate(data.Path("profiles/huge/gateway_state.json"), 100<<20))
	c := harness.Start(t, harness.Options{Config: foreignGateway, Data: data})

	want := map[string]string{"default": "up", "windows": "up", "idle": "down"}
	lines := []string{"profile=windows prior_state=running action=started", "profile=idle prior_state=none action=registered"}
	for _, name := range []string{"empty", "cut", "list", "null", "huge", "folder"} {
		want[name] = "down"
		lines = append(lines, "profile="+name+" prior_state=corrupt action=registered")
		c.WaitLog(t, "profiles/"+name+"/gateway_state.json")
	}
	requireWanted(t, c, want)
	harness.Eventually(t, "the boot log has a line per profile", func() bool {
		return strings.Count(data.Read(t, "logs/container-boot.log"), "\n") == len(want)
	})
	requireText(t, data.Read(t, "logs/container-boot.log"), lines...)
	if data.Exists("profiles/windows/gateway.pid") || data.Exists("profiles/windows/processes.json") {
		t.Error("stale files are left")
	}

	c.Hermes(t, "-p", "cut", "gateway", "start").OK()
	copies, _ := filepath.Glob(data.Path("profiles/cut/gateway_state.json.corrupt-*"))
	if len(copies) != 1 || data.Read(t, "profiles/cut/"+filepath.Base(copies[0])) != `{"desired_state": "runn` {
		t.Errorf("copies of the broken file: %q", copies)
	}
}

func TestBuiltInGatewaysNeedNoSetUp(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{
		Env:    []string{"API_SERVER_ENABLED=true", "API_SERVER_KEY=long-enough-key"},
		Config: `services: {bystander: {command: [sleep, "100000"], restart: never}}`,
	})
	c.WaitState(t, "gateway-default", "running")
	bystander := c.WaitState(t, "bystander", "running")
	c.Sh(t, "hermes profile create one && hermes profile create two").OK()
	c.Data.Write(t, "profiles/one/gateway.pid", fmt.Sprint(bystander.PID))
	c.Data.Write(t, "profiles/two/gateway.pid", fmt.Sprintf(`{"pid": %d}`, bystander.PID))
	c.Hermes(t, "gateway", "start", "--all").OK()

	t.Run("one API port and three profiles do not clash", func(t *testing.T) {
		for _, s := range c.Status(t).Services {
			if s.Profile != "" && (s.State != "running" || s.Restarts != 0) {
				t.Errorf("%+v", s)
			}
		}
	})
	t.Run("the process that a stale pid file names is left alone", func(t *testing.T) {
		if now := c.Service(t, "bystander"); now.PID != bystander.PID {
			t.Errorf("%+v", now)
		}
	})
	t.Run("all can be restarted and stopped at once", func(t *testing.T) {
		before := c.Service(t, "gateway-two")
		c.Hermes(t, "gateway", "restart", "--all").OK()
		if after := c.Service(t, "gateway-two"); after.State != "running" || after.PID == before.PID {
			t.Errorf("%+v", after)
		}
		c.Hermes(t, "gateway", "stop", "--all").OK()
		requireWanted(t, c, map[string]string{"default": "down", "one": "down", "two": "down"})
	})
}

func TestAStopOnAFullDiskSaysThatItWasNotSaved(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{
		NoData: true, Flags: []string{"--tmpfs", "/opt/data:size=1m"}, Config: `gateway: {command: [sleep, "100000"]}`,
	})
	c.WaitState(t, "gateway-default", "running")
	c.Hermes(t, "profile", "create", "spare").OK()
	before := c.Exec(t, "cat", "/opt/data/gateway_state.json").OK()
	c.Sh(t, "cat /dev/zero > /opt/data/filler").Exits(1)

	c.Hermes(t, "gateway", "stop").Exits(1).Says("intent was not saved", "no space left")
	requireWanted(t, c, map[string]string{"default": "down"})
	c.Exec(t, "cat", "/opt/data/gateway_state.json").Prints(before)
	c.Hermes(t, "profile", "create", "half").Exits(1).Says("no space left")
	c.Exec(t, "ls", "-A", "/opt/data/profiles").Prints("spare")
	c.Hermes(t, "profile", "delete", "spare", "--purge").OK()

	c.Exec(t, "rm", "/opt/data/filler").OK()
	c.Hermes(t, "gateway", "stop").OK()
	c.Exec(t, "cat", "/opt/data/gateway_state.json").Says(`"desired_state": "stopped"`)
}

func TestAnUnsavedStopOutlastsAFailedDeleteAndARename(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{
		NoData: true, Flags: []string{"--tmpfs", "/opt/data:size=1m"}, Config: `gateway: {command: [sleep, "100000"]}`,
	})
	// A file at the trash's path makes a delete fail after it has removed the gateway.
	c.Sh(t, "hermes profile create coder && hermes service start --no-wait gateway-coder && touch /opt/data/.trash").OK()
	c.Sh(t, "cat /dev/zero > /opt/data/filler").Exits(1)
	c.Hermes(t, "-p", "coder", "gateway", "stop").Exits(1).Says("intent was not saved")

	c.Hermes(t, "profile", "delete", "coder").Exits(1)
	requireWanted(t, c, map[string]string{"default": "up", "coder": "down"})
	c.Hermes(t, "profile", "rename", "coder", "other").Exits(1).Says("not saved", "make room")
	requireWanted(t, c, map[string]string{"default": "up", "coder": "down"})

	c.Exec(t, "rm", "/opt/data/filler").OK()
	c.WaitService(t, "gateway-coder", func(s control.Service) bool { return !s.IntentUnsaved })
	c.Hermes(t, "profile", "rename", "coder", "other").OK()
	requireWanted(t, c, map[string]string{"default": "up", "other": "down"})
}

func TestASecondContainerWaitsAndTakesOver(t *testing.T) {
	t.Parallel()
	data := volumeWith(t, map[string]string{"profiles/coder/gateway_state.json": wantedUp})
	first := harness.Start(t, harness.Options{Config: foreignGateway, Data: data, Flags: []string{"--hostname", "the-first"}})
	awaitForeign(t, first, "coder")
	awaitForeign(t, first, "default")

	// The first is frozen, so that any change on the volume is the second's.
	harness.Docker(t, "pause", first.Name).OK()
	snapshot := func() string { return harness.Command(t, nil, "find", data.Dir, "-printf", `%p %s %C@\n`).OK() }
	before := snapshot()
	second := harness.Start(t, harness.Options{Config: foreignGateway, Data: data})
	second.WaitLog(t, "the-first")
	for _, command := range []string{"-p coder gateway stop", "profile create other", "profile delete coder", "profile rename coder other"} {
		second.Hermes(t, strings.Fields(command)...).Exits(1).Says("the-first")
	}
	harness.Run(t, harness.Options{Data: data, Command: []string{"profile", "delete", "coder"}}).Exits(1).Says("the-first")
	for _, s := range second.Status(t).Services {
		if s.Profile != "" && s.PID != 0 {
			t.Errorf("the second runs %+v", s)
		}
	}
	if after := snapshot(); after != before {
		t.Errorf("the volume changed from\n%s\nto\n%s", before, after)
	}

	harness.Docker(t, "unpause", first.Name).OK()
	first.Kill(t)
	second.WaitState(t, "gateway-coder", "running")
	second.Hermes(t, "-p", "coder", "gateway", "stop").OK()
}

func TestTheSupervisorFollowsFoldersAndOperators(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: foreignGateway})

	// Only a process's own user may read its environment.
	processesOf := func(t *testing.T, profile string) harness.Result {
		return c.ExecWith(t, []string{"-u", "hermes"}, "sh", "-c", "grep -asl HERMES_PROFILE="+profile+" /proc/[0-9]*/environ | cat")
	}

	t.Run("a folder that appears stays down, and one that vanishes is stopped", func(t *testing.T) {
		c.Data.Write(t, "profiles/guest/gateway_state.json", wantedUp)
		requireWanted(t, c, map[string]string{"guest": "down"})
		c.Hermes(t, "-p", "guest", "gateway", "start").OK()
		pid := awaitForeign(t, c, "guest").PID
		processesOf(t, "guest").Says(fmt.Sprint("/proc/", pid))
		harness.Must(t, os.RemoveAll(c.Data.Path("profiles/guest")))
		c.WaitService(t, "gateway-guest", func(s control.Service) bool { return s.Name == "" })
		processesOf(t, "guest").Prints("")
		if c.Data.Exists("profiles/guest") {
			t.Error("the folder was made again")
		}
	})

	t.Run("a gateway is told that its stop is planned", func(t *testing.T) {
		type marker struct {
			Target  int `json:"target_pid"`
			Started int `json:"target_start_time"`
			Stopper int `json:"stopper_pid"`
		}
		for _, action := range []string{"restart", "stop"} {
			want := marker{Target: awaitForeign(t, c, "default").PID, Stopper: 1}
			want.Started = harness.JSON[int](c.Exec(t, "cut", "-d", " ", "-f22", fmt.Sprintf("/proc/%d/stat", want.Target)))
			c.Hermes(t, "gateway", action).OK()
			var got marker
			if err := json.Unmarshal([]byte(c.Data.Read(t, "marker-seen")), &got); err != nil || got != want {
				t.Errorf("%s: got %+v, %v; want %+v", action, got, err, want)
			}
		}
	})

	t.Run("of twenty creates one wins", func(t *testing.T) {
		result := c.Sh(t, "for i in $(seq 20); do hermes profile create same & done; wait")
		if strings.Count(result.Stdout, "Created") != 1 || strings.Count(result.Stderr, "already") != 19 {
			t.Error(result)
		}
		c.Sh(t, "cd /opt/data/profiles && ls -A . same | xargs").Prints(".: same same: .env config.yaml")
	})

	t.Run("a delete that races a start leaves no process", func(t *testing.T) {
		c.Sh(t, `for i in $(seq 10); do
			hermes profile create racer || exit
			hermes -p racer gateway start & hermes -p racer gateway restart &
			hermes profile delete racer || exit
			wait
		done`).OK()
		processesOf(t, "racer").Prints("")
		if c.Data.Exists("profiles/racer") || c.Data.Exists("logs/gateways/racer") || c.Service(t, "gateway-racer").Name != "" {
			t.Error("a part of the profile is left")
		}
	})
}
