package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"
	"golang.org/x/sync/errgroup"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/backend/driver"
)

// answers are what an engine says of itself.
type answers struct {
	info    system.Info
	version types.Version
	// controllers are the cgroup controllers that Podman may use. Docker is not asked.
	controllers []string
}

func (a answers) isPodman() bool {
	return slices.ContainsFunc(a.version.Components, func(c types.ComponentVersion) bool { return c.Name == "Podman Engine" })
}

// platform asks the engine, once, what it is and which limits it can apply.
func (b *Backend) platform(ctx context.Context) (spec.Engine, error) {
	b.mu.Lock()
	known := b.detected
	b.mu.Unlock()
	if known != nil {
		return *known, nil
	}
	a, err := call(ctx, b.engine, changeTimeout, ask)
	if err != nil {
		return spec.Engine{}, failed("ask the Docker engine what it supports", err)
	}
	return b.setPlatform(detect(a)), nil
}

func (b *Backend) setPlatform(engine spec.Engine) spec.Engine {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.detected = &engine
	return engine
}

func ask(ctx context.Context, c *client.Client) (a answers, err error) {
	var both errgroup.Group
	both.Go(func() (err error) { a.info, err = c.Info(ctx); return err })
	a.version, _ = c.ServerVersion(ctx) // A proxy may forbid it, and the engine then counts as Docker.
	if err := both.Wait(); err != nil || !a.isPodman() || a.info.CgroupVersion != "2" {
		return a, err
	}
	a.controllers, _ = podmanControllers(ctx, c) // Without them, a limit is reported as lacking.
	return a, ctx.Err()
}

// podmanControllers uses Podman's own API, because on cgroup v2 its Docker API denies the CPU limit.
func podmanControllers(ctx context.Context, c *client.Client) ([]string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+client.DummyHost+"/v4.0.0/libpod/info", nil)
	if err != nil {
		return nil, err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return c.Dialer()(ctx) }
	reply, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	var info struct {
		Host struct{ CgroupControllers []string }
	}
	err = json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&info)
	return info.Host.CgroupControllers, err
}

// detect takes a disk quota to work wherever it might; only a create can tell for sure.
func detect(a answers) spec.Engine {
	info := a.info
	secures := func(name string) bool {
		return slices.ContainsFunc(info.SecurityOptions, func(option string) bool { return strings.HasPrefix(option+",", "name="+name+",") })
	}
	e := spec.Engine{
		Version: info.ServerVersion, Podman: a.isPodman(), CgroupV2: info.CgroupVersion == "2", LiveRestore: info.LiveRestoreEnabled,
		Desktop: strings.HasPrefix(info.OperatingSystem, "Docker Desktop"), Snap: strings.HasPrefix(info.DockerRootDir, "/var/snap/"),
		Rootless: secures("rootless"), Remap: secures("userns"), SELinux: secures("selinux"),
		ContainerdStore: slices.Contains(info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"}),
	}
	if e.Remap { // The engine keeps its files in a folder named after the ids.
		_, _ = fmt.Sscanf(path.Base(info.DockerRootDir), "%d.%d", &e.RootUID, &e.RootGID)
	}
	hasQuota := slices.Contains(info.DriverStatus, [2]string{"Backing Filesystem", "xfs"}) || slices.Contains([]string{"btrfs", "zfs", "devicemapper"}, info.Driver)
	e.Abilities = spec.Abilities{
		CPUs: info.NCPU, CPU: info.CPUCfsQuota, Memory: info.MemoryLimit, Swap: info.SwapLimit, Pids: info.PidsLimit,
		Disk: hasQuota && !e.ContainerdStore, // That store takes a size, and ignores it.
	}
	if a.controllers != nil {
		e.CPU, e.Memory, e.Pids = slices.Contains(a.controllers, "cpu"), slices.Contains(a.controllers, "memory"), slices.Contains(a.controllers, "pids")
	}
	return e
}

// fit makes the connection's spec fit the engine. Attaching to a running container does without, which is quicker.
func (c *connection) fit(ctx context.Context) (spec.Engine, error) {
	engine, err := c.platform(ctx)
	c.spec.On(engine)
	return engine, err
}

// withHint adds to a failure what the platform has to do with it.
func (c *connection) withHint(err error) error {
	if hint := c.spec.Hint(err.Error()); hint != "" && !unanswered(err) {
		return sandbox.Errorf(sandbox.CodeOf(err), "%w; %s", err, hint)
	}
	return err
}

// setup is how the supervisor's own container was made. It is the zero value outside one.
type setup struct {
	// socketIsMount is set when the socket is mounted by itself, and not with its folder.
	socketIsMount bool
	// dataIsBind is set when the data folder is a folder of the host, and not a volume.
	dataIsBind bool
	// lacksHealthcheck is set when it has no health check, not even a disabled one.
	lacksHealthcheck bool
	isRoot           bool
}

// adviceOn lists what a platform asks of the supervisor's own container.
func adviceOn(e spec.Engine, s setup) (all []driver.Advice) {
	add := func(applies, serious bool, problem, fix string) {
		if applies {
			all = append(all, driver.Advice{Problem: problem, Fix: fix, Serious: serious})
		}
	}
	add(e.LiveRestore && s.socketIsMount, true,
		"with live-restore this container outlasts a restart of the engine, and its mounted socket may then be dead", mountSocketFolder)
	add(e.Desktop && s.dataIsBind, true,
		"the data folder is shared from outside Docker Desktop's VM, where file locks are unreliable, so two writers may not exclude each other",
		"keep the data in a named volume (-v hermes-data:/opt/data), and move profiles there by export and import")
	add(e.Rootless && s.dataIsBind && !s.isRoot, false,
		"the engine is rootless, so on the host the data folder belongs to a spare uid, and you cannot edit it there",
		"run the container with -e HERMES_UID=0 -e HERMES_GID=0, which are you on the host; then run `chown -R 0:0` on the data folder in it")
	add(e.Podman && s.lacksHealthcheck, false,
		"this container has no health check, because Podman's default image format drops HEALTHCHECK",
		"build with `podman build --format docker`, or run with --health-cmd 'hermes health'")
	return all
}
