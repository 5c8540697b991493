package launch_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/launch/launchtest"
	"hermes-supervisor/internal/testutil/check"
)

const idle = "exec sleep 1000"

func TestLaterSourcesOfAVariableWin(t *testing.T) {
	rig := launchtest.Start(t, nil, "A=base", "B=base", "C=base", "HOME=/base", "SECRET_KEY=base")
	file := filepath.Join(t.TempDir(), "env")
	check.Must(t, os.WriteFile(file, []byte("B=file\nC=file\n"), 0o600))
	for name, clean := range map[string]bool{"inherits": false, "clean": true} {
		spec := launchtest.Spec(name, `echo "`+name+`: $A,$B,$C,$HOME,$SECRET_KEY."`)
		p := &spec.Process
		p.EnvFile, p.Env, p.Withhold, p.CleanEnv = file, []string{"C=spec"}, []string{"SECRET_"}, clean
		rig.Apply(spec)
	}
	rig.AwaitOutput("inherits: base,file,spec,/,.")
	rig.AwaitOutput("clean: ,file,spec,,.")
}

type refusingGuard struct{}

func (refusingGuard) Check() error { return errors.New("the guard says no") }

func TestAStartThatFailsGivesItsCause(t *testing.T) {
	rig := launchtest.Start(t, nil)
	for cause, change := range map[string]func(*services.Process){
		"not found on PATH": func(p *services.Process) { p.Command = []string{"no-such-program"} },
		"env_file":          func(p *services.Process) { p.EnvFile = t.TempDir() },
		"the guard says no": func(p *services.Process) { p.Guard = refusingGuard{} },
	} {
		spec := launchtest.Spec(cause, idle)
		change(&spec.Process)
		rig.Apply(spec)
		check.Contains(t, rig.AwaitState(cause, services.Failed).LastExit.Problem, cause)
	}
}

func TestReadinessIsANewlineOnTheDescriptor(t *testing.T) {
	rig := launchtest.Start(t, nil)
	ready, mute := launchtest.Spec("ready", "echo >&5; "+idle), launchtest.Spec("mute", "printf x >&5; "+idle+" 5>&-")
	ready.Ready.NotifyFD, mute.Ready.NotifyFD = 5, 5
	rig.Apply(ready, mute)
	rig.AwaitState("ready", services.Running)
	status := rig.Await("mute", func(s services.Status) bool { return strings.Contains(s.Reason, "without writing a newline") })
	check.Equal(t, status.State, services.Starting)
}

func TestChecksRunAsTheServiceDoes(t *testing.T) {
	rig, dir := launchtest.Start(t, nil), t.TempDir()
	probe := services.Check{Exec: []string{"sh", "-c", `test -e "$FLAG"`}}
	spec := launchtest.Spec("web", idle)
	spec.Process.Dir, spec.Process.Env = dir, []string{"FLAG=up"}
	spec.Ready.Check = &probe
	spec.Health = &services.Health{Check: probe, Interval: 10 * time.Millisecond, Timeout: check.Timeout, Failures: 2}
	rig.Apply(spec)
	rig.Await("web", func(s services.Status) bool { return s.Reason == "not ready yet: the check exited with code 1" })

	check.Must(t, os.WriteFile(filepath.Join(dir, "up"), nil, 0o600))
	rig.AwaitState("web", services.Running)
	check.Must(t, os.Remove(filepath.Join(dir, "up")))
	status := rig.Await("web", func(s services.Status) bool { return s.LastExit != nil })
	check.Equal(t, status.LastExit.Signal, syscall.SIGTERM)
}

func TestACheckThatHangsIsAMiss(t *testing.T) {
	rig, spec := launchtest.Start(t, nil), launchtest.Spec("web", idle)
	spec.Health = &services.Health{Check: services.Check{Exec: []string{"sleep", "1000"}}, Interval: time.Millisecond, Timeout: 20 * time.Millisecond, Failures: 1000}
	rig.Apply(spec)
	check.Contains(t, rig.Await("web", func(s services.Status) bool { return !s.Healthy }).Reason, "no answer within 20ms")
}

func TestAPipeKeepsItsContentWhileTheReaderIsDown(t *testing.T) {
	rig := launchtest.Start(t, nil)
	writer, reader := launchtest.Spec("writer", "echo kept"), launchtest.Spec("reader", `read line; echo "read $line"`)
	writer.PipeTo, reader.Piped, reader.Enabled = "reader", true, false
	rig.Apply(writer, reader)
	rig.AwaitState("writer", services.Done)
	rig.Loop.Post(services.Want{Name: "reader", Action: services.ActionUp, Reason: "asked"})
	rig.AwaitOutput("read kept")
}

func TestAServiceThatIgnoresItsSignalIsKilled(t *testing.T) {
	rig, spec := launchtest.Start(t, nil), launchtest.Spec("deaf", "trap '' TERM; echo trapped >&2; "+idle)
	spec.Stop.Timeout = 20 * time.Millisecond
	rig.Apply(spec)
	rig.AwaitOutput("trapped")
	rig.Loop.Post(services.Want{Name: "deaf", Action: services.ActionDown, Reason: "asked"})
	check.Equal(t, rig.AwaitState("deaf", services.Stopped).LastExit.Signal, syscall.SIGKILL)
}

func TestLogFilesWaitForPermission(t *testing.T) {
	rig, spec := launchtest.Start(t, nil), launchtest.Spec("talker", "echo hello")
	spec.Logs.Dir, spec.Logs.MaxSizeMB, spec.Logs.Keep = filepath.Join(t.TempDir(), "log"), 1, 1
	rig.Apply(spec)
	rig.AwaitOutput("hello")
	if _, err := os.Stat(spec.Logs.Dir); err == nil {
		t.Fatal("it wrote to a volume that may be another supervisor's")
	}

	rig.Outputs.AllowFiles()
	rig.Loop.Post(services.Want{Name: "talker", Action: services.ActionRestart, Reason: "asked"})
	check.Eventually(t, "the line in the file", func() bool {
		text, _ := os.ReadFile(filepath.Join(spec.Logs.Dir, "current"))
		return strings.Contains(string(text), "hello")
	})
}
