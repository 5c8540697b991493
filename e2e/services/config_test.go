//go:build e2e

package services

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
	"hermes-supervisor/internal/control"
)

func TestBadConfigurationExits78BeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	options := plain("  ok: {command: echo ran}\n  web: {command: x, user: hermse}\n")
	options.Data = harness.BindData(t)
	for _, options.Command = range [][]string{nil, {"--check"}} {
		if result := harness.Run(t, options).Exits(78).Says(".yaml:4: user:", `did you mean "hermes"?`); result.Stdout != "" || options.Data.Exists("logs") {
			t.Errorf("something ran or was written: %s", result)
		}
	}
	options = plain("  ok: {command: echo ran}")
	options.Command = []string{"--check"}
	if result := harness.Run(t, options).Exits(0).Says("The configuration is valid"); strings.Contains(result.Stdout, "ran") {
		t.Errorf("a service ran: %s", result)
	}
}

func TestEditsApplyLiveAndAnInvalidOneChangesNothing(t *testing.T) {
	t.Parallel()
	const kept = "  kept: {command: sleep infinity}\n"
	c := harness.Start(t, plain(kept+"  changed: {command: sleep 1000}\n  gone: {command: sleep infinity}\n"))
	before := map[string]int{"kept": c.WaitState(t, "kept", "running").PID, "changed": c.WaitState(t, "changed", "running").PID}

	for edit, problem := range map[string]string{
		plain(kept + "  changed: {comand: x}").Config: `did you mean "command"?`,
		"user: nobody\n" + plain(kept).Config:         "user cannot change while the supervisor runs",
	} {
		c.WriteConfig(t, edit)
		harness.Eventually(t, "status reports the edit", func() bool { return strings.Contains(c.Status(t).ConfigError, problem) })
		c.Hermes(t, "status").Exits(0).Says("not applied", problem)
		c.Hermes(t, "service", "reload").Exits(1).Says(problem)
		c.Logs(t).Says("the edited configuration was not applied")
		if c.Service(t, "changed").PID != before["changed"] || c.Service(t, "gone").State != "running" {
			t.Fatal("an invalid edit changed something")
		}
	}

	c.WriteConfig(t, "logs: {keep: 2}\n"+plain(kept+"  changed: {command: sleep 2000}\n  new: {command: sleep infinity}\n").Config)
	c.WaitState(t, "new", "running")
	c.WaitService(t, "changed", func(s control.Service) bool { return s.State == "running" && s.PID != before["changed"] })
	c.WaitState(t, "gone", "")
	if c.Service(t, "kept").PID != before["kept"] || c.Status(t).ConfigError != "" {
		t.Errorf("an unchanged service was restarted, or the old error is still shown: %+v", c.Status(t))
	}
	harness.Docker(t, "kill", "-s", "HUP", c.Name).OK()
	harness.Eventually(t, "HUP reloads", func() bool { return strings.Count(c.Logs(t).Stderr, "the configuration was reloaded") == 2 })

	// A slow program writes the file in place, as with `generate > FILE`.
	const added = "  added: {command: sleep infinity}\n"
	file, err := os.Create(filepath.Join(c.ConfigDir, "50-test.yaml"))
	harness.Must(t, err)
	defer file.Close()
	harness.Eventually(t, "status reports the writer", func() bool { return strings.Contains(c.Status(t).ConfigError, "open for writing") })
	c.Hermes(t, "service", "reload").Exits(1).Says("50-test.yaml", "open for writing")
	_, err = file.WriteString(plain(kept + added).Config)
	harness.Must(t, errors.Join(err, file.Close()))
	c.WaitState(t, "added", "running")
	if c.Service(t, "kept").PID != before["kept"] {
		t.Error("a half-written file restarted a service")
	}
}

func TestEditedGatewayTemplateRestartsOnlyRunningGateways(t *testing.T) {
	t.Parallel()
	template := func(word string) string {
		return "gateway: {command: 'echo {profile} " + word + "; exec sleep infinity'}"
	}
	c := harness.Start(t, harness.Options{Config: template("old")})
	c.Sh(t, "hermes profile create up && hermes -p up gateway start && hermes gateway stop").OK()
	c.WriteConfig(t, template("new"))
	c.WaitLog(t, "up new")
	c.Hermes(t, "gateway", "status").Exits(3).Says("an operator stopped it")
}

func TestKubernetesConfigMapSwapIsSeen(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	publish := func(version string) {
		harness.WriteFile(t, filepath.Join(dir, ".."+version, "supervisor.yaml"), "services: {"+version+": {command: sleep infinity}}")
		harness.Must(t, os.Symlink(".."+version, filepath.Join(dir, "..data_tmp")))
		harness.Must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	}
	publish("one")
	harness.Must(t, os.Symlink("..data/supervisor.yaml", filepath.Join(dir, "supervisor.yaml")))
	c := harness.Start(t, harness.Options{Flags: []string{"-v", dir + ":/config:ro"}, Env: []string{"SUPERVISOR_CONFIG=/config/supervisor.yaml"}, Command: []string{"sleep", "infinity"}})
	c.WaitState(t, "one", "running")
	publish("two")
	harness.Must(t, os.RemoveAll(filepath.Join(dir, "..one")))
	c.WaitState(t, "two", "running")
	c.WaitState(t, "one", "")
}

func TestNothingThatTheServiceUserCanWriteChoosesAnotherUser(t *testing.T) {
	t.Parallel()
	for config, want := range map[string]string{
		"user: hermes\nservices: {a: {command: id, user: root}}": "cannot run as root while the service user can write /opt/data/supervisor.yaml",
		"user: root":                    "the services would run as root",
		"services: {a: {command: id}}":  "the services would run as root",
		"user: hermes\ndata_dir: /root": "/root would be given to the service user",
	} {
		data := harness.BindData(t)
		harness.Must(t, os.Chown(data.Dir, 10000, 10000))
		data.Write(t, "supervisor.yaml", config)
		harness.Run(t, harness.Options{Data: data, Env: []string{"SUPERVISOR_CONFIG=/opt/data/supervisor.yaml"}, Command: []string{"true"}}).Exits(78).Says(want)
	}
	for service, want := range map[string]string{
		"{command: id, user: root, env_file: /opt/data/.env}":           "can write its env_file",
		"{command: sh /opt/data/job.sh, user: root}":                    "would run a file on the data volume as root",
		"{command: 'date && /opt/data/job.sh', user: root}":             "would run a file on the data volume as root",
		"{command: id, user: root, health: {exec: /opt/data/ok}}":       "would run a file on the data volume as root",
		"{command: id, user: root, ready: {exec: [/opt/data/ok]}}":      "would run a file on the data volume as root",
		"{command: id, user: root, workdir: /opt/data, finish: ./tidy}": "would run a file on the data volume as root",
	} {
		options := plain("  a: " + service)
		options.Command = []string{"true"}
		harness.Run(t, options).Exits(78).Says(want)
	}
}
