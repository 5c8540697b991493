package harness

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"hermes-supervisor/internal/control"
)

// Options say how to run a container. The zero value runs the image's default command on an
// empty bind mount, with no network and no Docker socket.
type Options struct {
	// Image replaces the image under test.
	Image string
	// Command replaces the default command.
	Command []string
	// Env holds NAME=VALUE.
	Env []string
	// Flags are more flags for docker run.
	Flags []string
	// Config is the text of a drop-in file.
	Config string
	// ImageDropIns keeps the image's own drop-in files visible. Config and WriteConfig then have no effect.
	ImageDropIns bool
	// Files maps paths in the container to their text. They are mounted read-only.
	Files map[string]string
	// Data is mounted at /opt/data, unless NoData is set.
	Data   *Data
	NoData bool
	// Docker mounts the engine's socket, and names Container.SandboxImage in TERMINAL_DOCKER_IMAGE.
	Docker bool
	// Socket is a socket to mount in place of the engine's, such as a proxy's.
	Socket string
	// NoSandboxImage leaves TERMINAL_DOCKER_IMAGE unset, for a test that names the image in config.yaml.
	NoSandboxImage bool
	// Network attaches the container to the default bridge.
	Network bool
	// Healthcheck keeps the image's HEALTHCHECK.
	Healthcheck bool
	// ViaCLI uses the docker CLI, as a user does, for every exec and every status query.
	ViaCLI bool
}

// Container is a container that is removed, with its sandboxes, when the test that made it ends.
type Container struct {
	Name string
	Data *Data
	// ConfigDir is the host's side of /etc/hermes/supervisor.d.
	ConfigDir string
	// SandboxImage is a tag of DebianImage that only this container uses. It is set with Options.Docker.
	SandboxImage string

	viaCLI bool
	// enterable is true where execByEntering may stand for the engine.
	enterable bool
}

// Start runs a container in the background, and waits until its supervisor answers.
func Start(t testing.TB, o Options) *Container {
	t.Helper()
	c := Create(t, o)
	c.Start(t)
	return c
}

// Run runs a container until it exits.
func Run(t testing.TB, o Options) Result {
	t.Helper()
	return Docker(t, "start", "--attach", Create(t, o).Name)
}

// Create makes a container and does not start it.
func Create(t testing.TB, o Options) *Container {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("the end-to-end tests read and set the owners of files, so they must run as root")
	}
	c := &Container{Name: Name(), Data: o.Data, ConfigDir: t.TempDir(), viaCLI: o.ViaCLI, enterable: !Full() && onlyAdds(o.Flags)}
	if c.Data == nil && !o.NoData {
		c.Data = BindData(t)
	}
	if o.Config != "" {
		c.WriteConfig(t, o.Config)
	}
	if o.Docker {
		c.SandboxImage = newTag(t)
		Must(t, engine(t).ImageTag(t.Context(), DebianImage(t), c.SandboxImage))
	}
	args := slices.Concat([]string{"create"}, c.flags(t, o), o.Flags, []string{cmp.Or(o.Image, Image())}, o.Command)
	t.Cleanup(func() { c.remove(t) })
	Docker(t, args...).OK()
	return c
}

func (c *Container) flags(t testing.TB, o Options) []string {
	flags := []string{"--name", c.Name, "--label", Label + "=" + t.Name(), "--pull", "never", "--stop-timeout", "60"}
	if !o.ImageDropIns {
		flags = append(flags, "-v", c.ConfigDir+":/etc/hermes/supervisor.d")
	}
	if c.Data != nil {
		flags = append(flags, "-v", c.Data.Source+":/opt/data")
	}
	if o.Docker {
		flags = append(flags, "-v", cmp.Or(o.Socket, EngineSocket)+":"+EngineSocket)
		if !o.NoSandboxImage {
			flags = append(flags, "-e", "TERMINAL_DOCKER_IMAGE="+c.SandboxImage)
		}
	}
	if !o.Network {
		flags = append(flags, "--network", "none")
	}
	if !o.Healthcheck {
		flags = append(flags, "--no-healthcheck")
	}
	for _, variable := range o.Env {
		flags = append(flags, "-e", variable)
	}
	for path, text := range o.Files {
		source := filepath.Join(t.TempDir(), "file")
		WriteFile(t, source, text)
		flags = append(flags, "-v", source+":"+path+":ro")
	}
	return flags
}

func (c *Container) remove(t testing.TB) {
	if t.Failed() {
		logs := Docker(t, "logs", "--tail", "60", c.Name)
		t.Logf("%s, stdout:\n%s\n%[1]s, stderr:\n%[3]s", c.Name, clip(logs.Stdout), clip(logs.Stderr))
	}
	removeContainer(t, c.Name)
	if c.SandboxImage != "" {
		c.removeSandboxes(t)
	}
}

// Start starts the container, and waits until its supervisor answers.
func (c *Container) Start(t testing.TB) {
	t.Helper()
	c.start(t)
	tries := 0
	Eventually(t, "the supervisor answers", func() bool {
		if _, ok := c.statusFromHost(t); ok {
			return true
		}
		if tries++; tries < 5 && !c.viaCLI {
			return false
		}
		if c.Hermes(t, "service", "list").Code == 0 {
			return true
		}
		if state := c.Inspect(t, "{{.State.Status}} with {{.State.ExitCode}}"); !strings.HasPrefix(state, "running") {
			t.Fatalf("the container has %s", state)
		}
		return false
	})
}

// Stop is docker stop. It returns the container's exit code.
func (c *Container) Stop(t testing.TB) int {
	t.Helper()
	Docker(t, "stop", c.Name).OK()
	return c.Wait(t)
}

// Kill is docker kill. It returns once the container has ended.
func (c *Container) Kill(t testing.TB) {
	t.Helper()
	Docker(t, "kill", c.Name).OK()
	c.Wait(t)
}

// Restart stops the container and starts it again.
func (c *Container) Restart(t testing.TB) {
	t.Helper()
	c.Stop(t)
	c.Start(t)
}

// Wait waits for the container to end, and returns its exit code.
func (c *Container) Wait(t testing.TB) int {
	t.Helper()
	ended, failed := engine(t).ContainerWait(withTimeout(t), c.Name, container.WaitConditionNotRunning)
	select {
	case end := <-ended:
		return int(end.StatusCode)
	case err := <-failed:
		t.Fatalf("waiting for %s to end: %v", c.Name, err)
		return 0
	}
}

// Inspect is docker inspect --format.
func (c *Container) Inspect(t testing.TB, format string) string {
	t.Helper()
	return Docker(t, "inspect", "--format", format, c.Name).OK()
}

// IP is the container's address, given Options.Network.
func (c *Container) IP(t testing.TB) string {
	t.Helper()
	return c.Inspect(t, "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}")
}

// Logs is the container's stdout and stderr so far.
func (c *Container) Logs(t testing.TB) Result {
	t.Helper()
	return Docker(t, "logs", c.Name).Exits(0)
}

// WaitLog waits for text on the container's stdout or stderr.
func (c *Container) WaitLog(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "the container prints "+text, func() bool {
		logs := c.Logs(t)
		return strings.Contains(logs.Stdout, text) || strings.Contains(logs.Stderr, text)
	})
}

// WriteConfig replaces the drop-in file of Options.Config, as an editor does.
func (c *Container) WriteConfig(t testing.TB, text string) {
	t.Helper()
	draft := filepath.Join(c.ConfigDir, "draft")
	WriteFile(t, draft, text)
	Must(t, os.Rename(draft, filepath.Join(c.ConfigDir, "50-test.yaml")))
}

// Exec is docker exec, as the container's user: root, unless it was given another.
func (c *Container) Exec(t testing.TB, argv ...string) Result {
	t.Helper()
	if c.viaCLI {
		return c.ExecWith(t, nil, argv...)
	}
	if c.enterable {
		if r, ok := c.execByEntering(t, argv); ok {
			return r
		}
	}
	return c.execOverAPI(t, argv)
}

// ExecWith is Exec with flags for docker exec, such as -u, -e or -w.
func (c *Container) ExecWith(t testing.TB, flags []string, argv ...string) Result {
	t.Helper()
	return Docker(t, c.execArgs(flags, argv)...)
}

// ExecInput is Exec with stdin.
func (c *Container) ExecInput(t testing.TB, stdin io.Reader, argv ...string) Result {
	t.Helper()
	return Command(t, stdin, "docker", c.execArgs([]string{"-i"}, argv)...)
}

// Spawn is Exec in the background, on pipes.
func (c *Container) Spawn(t testing.TB, argv ...string) *Process {
	t.Helper()
	return Spawn(t, "docker", c.execArgs([]string{"-i"}, argv)...)
}

// Terminal is Exec in the background, on a terminal.
func (c *Container) Terminal(t testing.TB, argv ...string) *Process {
	t.Helper()
	return Terminal(t, "docker", c.execArgs([]string{"-it"}, argv)...)
}

func (c *Container) execArgs(flags, argv []string) []string {
	return slices.Concat([]string{"exec"}, flags, []string{c.Name}, argv)
}

// Sh runs a shell script in the container.
func (c *Container) Sh(t testing.TB, script string) Result {
	t.Helper()
	return c.Exec(t, "sh", "-c", script)
}

// Hermes runs the hermes command in the container.
func (c *Container) Hermes(t testing.TB, args ...string) Result {
	t.Helper()
	return c.Exec(t, append([]string{"hermes"}, args...)...)
}

// Status is the supervisor's status.
func (c *Container) Status(t testing.TB) control.Status {
	t.Helper()
	return JSON[control.Status](c.Hermes(t, "status", "--json").Exits(0))
}

// Service is one service's status; the zero value when there is no such service.
func (c *Container) Service(t testing.TB, name string) control.Service {
	t.Helper()
	status, ok := c.statusFromHost(t)
	if !ok {
		// Unlike `hermes status`, this reaches the supervisor when there is an app too.
		status = JSON[control.Status](c.Hermes(t, "service", "list", "--json").Exits(0))
	}
	for _, service := range status.Services {
		if service.Name == name {
			return service
		}
	}
	return control.Service{}
}

// WaitService waits until a service's status satisfies done, and returns that status.
func (c *Container) WaitService(t testing.TB, name string, done func(control.Service) bool) control.Service {
	t.Helper()
	var service control.Service
	if !poll(func() bool { service = c.Service(t, name); return done(service) }) {
		t.Fatalf("gave up after %v waiting for %s, which is %+v", Timeout, name, service)
	}
	return service
}

// WaitState waits until a service is in a state, such as "running".
func (c *Container) WaitState(t testing.TB, name, state string) control.Service {
	t.Helper()
	return c.WaitService(t, name, func(s control.Service) bool { return s.State == state })
}
