package apptainer

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/lifecycle"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

func parse(t *testing.T, home, terminal string) settings.Settings {
	s, err := settings.Parse(home, []byte("terminal: {backend: Apptainer, "+terminal+"}"), nil, func(string) (string, bool) { return "", false })
	check.Must(t, err)
	check.Equal(t, s.Backend, name)
	return s
}

func TestWithNoApptainerNothingRuns(t *testing.T) {
	home := t.TempDir()
	t.Setenv("PATH", home)
	d := Kind().New(driver.Profile{Volume: home, Name: "default", Home: home}, "")
	_, err := d.Connect(t.Context(), parse(t, home, ""), sandbox.ConnectRequest{Task: sandbox.DefaultTask})
	check.Equal(t, sandbox.CodeOf(err), sandbox.CodeNoEngine)
	check.Contains(t, err.Error(), "cannot find apptainer or singularity")
	check.Equal(t, sandbox.IsUnused(d), true)
}

func TestATasksOwnFlagsAreJudgedToo(t *testing.T) {
	home := t.TempDir()
	s, err := parse(t, home, "").With(settings.Extras{Flags: []string{"--read-only"}}, "the agent")
	check.Must(t, err)
	_, err = Kind().New(driver.Profile{Volume: home, Name: "default", Home: home}, "").Connect(t.Context(), s, sandbox.ConnectRequest{Task: "a"})
	check.Contains(t, fmt.Sprint(err), "--read-only", "no command is run")
}

func TestTheImageIsAPathOrANameWithAScheme(t *testing.T) {
	t.Setenv("HOME", "/home/kim")
	for terminal, want := range map[string]string{
		"docker_image: python":                   "docker://python",
		"singularity_image: ' docker://alpine '": "docker://alpine",
		"singularity_image: --help":              "/data/--help",
		"singularity_image: ~/box.sif":           "/home/kim/box.sif",
	} {
		check.Equal(t, imageOf(parse(t, "/data", terminal)), want)
	}
}

func TestAMountShowsNoProfileAndFollowsNoSandboxsLink(t *testing.T) {
	volume := t.TempDir()
	home := volume + "/profiles/coder"
	for _, dir := range []string{volume + "/profiles/other", home + "/sandboxes", home + "/a,ro", home + "/.sandbox-server", volume + "/.sandbox-sockets/other"} {
		check.Must(t, os.MkdirAll(dir, 0o700))
	}
	check.Must(t, os.Symlink("/etc", home+"/sandboxes/link"))
	h := &host{profile: driver.Profile{Volume: volume, Name: "coder", Home: home}}
	for mount, want := range map[string]string{
		"./a,ro:/data":                       `--mount=type=bind,"source=` + home + `/a,ro",destination=/data `,
		"/:/data":                            "contains a profile's home",
		"../other:/data":                     "contains a profile's home",
		"./sandboxes/link:/etc":              "is a link",
		"./.sandbox-server:/data":            "no sandbox may have",
		"../../.sandbox-sockets/other:/data": "no sandbox may have",
		"./none:/data":                       "does not exist",
		"./a,ro:/.hermes/state":              "cannot mount over",
	} {
		flags, err := h.mountFlags(parse(t, home, fmt.Sprintf("docker_volumes: [%q]", mount)), lifecycle.Box{})
		check.Contains(t, fmt.Sprint(strings.Join(flags, " "), err), want)
	}
}
