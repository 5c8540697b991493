package overlay

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/s6/folders"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/launch/launchtest"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/testutil/check"
)

const idle = "exec sleep 1000"

// image is an overlay whose /etc and /run are in a folder of the test's, with real processes.
type image struct {
	*Overlay
	*launchtest.Rig
	t   *testing.T
	top string
	// ended gets the exit code with which the boot stops the container.
	ended chan int
}

// newImage writes files, by their paths from the top. Scripts find that folder in $TOP.
func newImage(t *testing.T, files map[string]string, variables map[string]string) *image {
	t.Helper()
	// An overlay that is Alone looks at nothing of the machine's.
	o := New(Options{User: launchtest.User(), Alone: true, Log: zerolog.Nop()})
	im := &image{Overlay: o, Rig: launchtest.Start(t, nil), t: t, top: t.TempDir(), ended: make(chan int, 1)}
	env := []string{"PATH=" + os.Getenv("PATH"), "TOP=" + im.top, "KEPT=old", "GONE=old"}
	o.Alone, o.active, o.writtenEnv = false, true, env
	o.scanDir, o.variables.Dir = im.path("service"), im.path("variables")
	o.reader = folders.Reader{User: o.User, Admin: o.User, Env: env, Path: os.Getenv("PATH"), InPlace: true}
	o.reader.Settings, _ = folders.ReadSettings(func(name string) string { return variables[name] })
	o.reader.Etc = im.top
	check.Must(t, errors.Join(os.Mkdir(o.scanDir, 0o755), o.writeEnvironment(env)))
	for name, text := range files {
		im.write(name, text)
	}
	return im
}

func (im *image) path(name string) string { return filepath.Join(im.top, name) }

func (im *image) write(name, text string) {
	im.t.Helper()
	check.Must(im.t, os.MkdirAll(filepath.Dir(im.path(name)), 0o755))
	check.Must(im.t, os.WriteFile(im.path(name), []byte(text), 0o755))
}

// boot runs the stages to their end.
func (im *image) boot(startOwn func()) {
	im.t.Helper()
	im.Boot(im.t.Context(), im.Loop, startOwn, func(code int, _ string) { im.ended <- code })
	check.Eventually(im.t, "the boot to end", func() bool { return !im.Booting() })
}

// steps returns the names that scripts made with step have recorded.
func (im *image) steps() string {
	text, _ := os.ReadFile(im.path("steps")) // No file means no step.
	return strings.Join(strings.Fields(string(text)), " ")
}

func script(text string) string { return "#!/bin/sh\n" + text + "\n" }

func step(name, then string) string { return script("echo " + name + ` >>"$TOP/steps"; ` + then) }

// bundled is an image with init scripts, a user bundle whose web depends on db, and a service of services.d.
func bundled() map[string]string {
	const rc = "s6-overlay/s6-rc.d/"
	return map[string]string{
		"cont-init.d/10-first": step("first", ""), "cont-init.d/20-second": step("second", ""),
		rc + "db/type": "longrun", rc + "db/notification-fd": "3", rc + "db/run": step("db", "echo >&3; "+idle),
		rc + "web/type": "longrun", rc + "web/notification-fd": "3", rc + "web/run": step("web", "echo >&3; "+idle),
		rc + "web/dependencies.d/db": "", rc + "user/contents.d/web": "",
		"services.d/old/run": step("old", idle),
	}
}

func TestTheStagesComeInOrder(t *testing.T) {
	im := newImage(t, bundled(), nil)
	var beforeOwn string
	im.boot(func() { beforeOwn = im.steps() })
	check.Equal(t, beforeOwn, "first second")
	check.Eventually(t, "services.d to run", func() bool { return strings.Contains(im.steps(), "old") })
	check.Equal(t, im.steps(), "first second db web old")

	check.Must(t, im.Change(t.Context(), control.Selection{Names: []string{"db"}, Down: true}))
	up, err := im.Select(control.Selection{Active: true})
	check.Must(t, err)
	check.Equal(t, len(up), 0)
	check.Must(t, im.Change(t.Context(), control.Selection{Names: []string{"web"}}))
	check.Equal(t, im.steps(), "first second db web old db web")
}

func TestACommandOnItsOwnGetsOnlyTheInitScripts(t *testing.T) {
	im := newImage(t, bundled(), nil)
	im.Alone = true
	im.boot(func() { t.Error("the configuration's services were started") })
	check.Equal(t, im.steps(), "first second")
	check.Equal(t, len(im.Loop.Statuses()), 2)
}

func TestAFailedInitScriptStopsTheContainerOnlyIfAsked(t *testing.T) {
	for behaviour, stops := range map[string]bool{"0": false, "2": true} {
		im := newImage(t, map[string]string{"cont-init.d/1": step("bad", "exit 3"), "cont-init.d/2": step("next", "")},
			map[string]string{"S6_BEHAVIOUR_IF_STAGE2_FAILS": behaviour})
		wentOn := false
		im.boot(func() { wentOn = true })
		check.Equal(t, im.steps(), "bad next")
		check.Equal(t, wentOn, !stops)
		check.Equal(t, len(im.ended) == 1, stops)
	}
}

func TestANameThatIsTakenEndsTheBoot(t *testing.T) {
	im := newImage(t, map[string]string{"services.d/web/run": script(idle)}, nil)
	im.Own = []*services.Spec{{Name: "web"}}
	im.boot(func() {})
	check.Equal(t, len(im.ended), 1)
	check.Equal(t, <-im.ended, exitcode.BadConfig)
}

func TestInitScriptsChangeTheEnvironment(t *testing.T) {
	im := newImage(t, map[string]string{"cont-init.d/env": script(`cd "$TOP/variables"; printf new >ADDED; : >GONE`)}, nil)
	var env []string
	im.boot(func() { env = im.Environment() })
	env = slices.DeleteFunc(slices.Sorted(slices.Values(env)), func(entry string) bool { return strings.Contains(entry, "/") })
	check.Equal(t, strings.Join(env, " "), "ADDED=new KEPT=old")
}

func TestAScanFollowsTheFolders(t *testing.T) {
	im := newImage(t, nil, nil)
	im.boot(func() {})
	im.write("service/job/run", script(idle))
	im.write("service/job/down", "")
	im.write("service/broken/type", "longrun")
	check.Contains(t, strings.Join(im.Scan(false), "\n"), "broken/run: it is missing")
	check.Equal(t, im.AwaitState("job", services.Stopped).WantedUp, false)

	// A folder that is made in the place of another is a new service, even with no scan between.
	check.Must(t, os.Rename(im.path("service/job"), im.path("removed")))
	im.write("service/job/run", script(idle))
	im.Scan(false)
	im.AwaitState("job", services.Running)

	check.Must(t, os.RemoveAll(im.path("service/job")))
	im.Scan(false)
	check.Equal(t, im.Owns("job"), true)
	im.Scan(true)
	im.Rig.Await("job", func(s services.Status) bool { return s.Spec == nil })
}

func TestAnAgentsFolderForAProfileIsNoSecondGateway(t *testing.T) {
	im := newImage(t, nil, nil)
	im.Gateways = true
	im.boot(func() {})
	im.Apply(launchtest.Spec("gateway-coder", idle))
	im.write("service/gateway-coder/run", script(idle))
	check.Equal(t, len(im.Scan(false)), 0)
	check.Equal(t, im.Owns("gateway-coder"), false)
}

func TestOwnersMayControl(t *testing.T) {
	im := newImage(t, bundled(), nil)
	im.boot(func() {})
	me, other := os.Geteuid(), os.Geteuid()+1
	check.Equal(t, im.MayControl(me, "old") && im.MayScan(me), true)
	check.Equal(t, im.MayControl(other, "old") || im.MayScan(other), false)
	check.Equal(t, im.MayControl(me, "cont-init-10-first") || im.MayControl(me, "none"), false)
}
