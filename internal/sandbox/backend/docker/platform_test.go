package docker

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"

	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/testutil/check"
)

func TestThePlatformIsReadFromTheEnginesAnswers(t *testing.T) {
	const containerd = `"DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]`
	for info, want := range map[string]spec.Engine{
		`"SecurityOptions": ["name=seccomp,profile=rootless"], "DockerRootDir": "/data/1.2"`: {},
		`"SecurityOptions": ["name=rootless", "name=cgroupns"], "CgroupVersion": "2"`:        {Rootless: true, CgroupV2: true},
		`"SecurityOptions": ["name=userns"], "DockerRootDir": "/var/lib/docker/231072.5"`:    {Remap: true, RootUID: 231072, RootGID: 5},
		`"SecurityOptions": ["name=selinux"], "LiveRestoreEnabled": true`:                    {SELinux: true, LiveRestore: true},
		`"DockerRootDir": "/var/snap/docker/common/var-lib-docker"`:                          {Snap: true},
		`"OperatingSystem": "Docker Desktop", ` + containerd:                                 {Desktop: true, ContainerdStore: true},
		`"Driver": "btrfs"`:                {Abilities: spec.Abilities{Disk: true}},
		`"Driver": "btrfs", ` + containerd: {ContainerdStore: true},
	} {
		var a answers
		check.Must(t, json.Unmarshal([]byte("{"+info+"}"), &a.info))
		if got := detect(a); got != want {
			t.Errorf("%s: got %#v", info, got)
		}
	}
}

func TestPodmanIsAskedOnceForItsControllers(t *testing.T) {
	var asked atomic.Int32
	b := &Backend{engine: fakeEngine(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/libpod/info"):
			asked.Add(1)
			_, _ = io.WriteString(w, `{"host": {"cgroupControllers": ["cpu", "memory"]}}`)
		case strings.HasSuffix(r.URL.Path, "/info"):
			_, _ = io.WriteString(w, `{"ServerVersion": "5.8.0", "CgroupVersion": "2", "PidsLimit": true, "SecurityOptions": ["name=rootless"]}`)
		default:
			_ = json.NewEncoder(w).Encode(types.Version{Components: []types.ComponentVersion{{Name: "Podman Engine"}}})
		}
	})}
	for range 2 {
		got, err := b.platform(t.Context())
		check.Must(t, err)
		check.Equal(t, got.String(), "Podman 5.8.0 (cgroup v2, rootless)")
		check.Equal(t, got.Abilities, spec.Abilities{CPU: true, Memory: true})
	}
	check.Equal(t, asked.Load(), 1)
}

func TestAdviceFitsThePlatformAndTheContainer(t *testing.T) {
	usual := setup{socketIsMount: true, dataIsBind: true, lacksHealthcheck: true}
	for _, c := range []struct {
		engine spec.Engine
		setup  setup
		want   string
	}{
		{spec.Engine{}, usual, ""},
		{spec.Engine{LiveRestore: true, Desktop: true, Rootless: true, Podman: true}, setup{}, ""},
		{spec.Engine{LiveRestore: true}, usual, "-v /var/run:/host/run:ro"},
		{spec.Engine{Desktop: true}, usual, "named volume"},
		{spec.Engine{Rootless: true}, usual, "HERMES_UID=0"},
		{spec.Engine{Rootless: true}, setup{dataIsBind: true, isRoot: true}, ""},
		{spec.Engine{Podman: true}, usual, "--format docker"},
	} {
		got := adviceOn(c.engine, c.setup)
		if len(got) != min(len(c.want), 1) || len(got) == 1 && !strings.Contains(got[0].Fix, c.want) {
			t.Errorf("%v, %+v: got %+v", c.engine, c.setup, got)
		}
	}
	check.Contains(t, unsupported(spec.Engine{ContainerdStore: true}, "container_disk").Needs, "containerd")
	check.Contains(t, unsupported(spec.Engine{Rootless: true, CgroupV2: true}, "container_cpu").Needs, "Delegate=")
	check.Contains(t, unsupported(spec.Engine{Rootless: true}, "container_cpu").Needs, "cgroup v2")
}

func TestAMemoryLimitIsLoweredOnlyWhereItKillsNothing(t *testing.T) {
	for _, c := range []struct {
		usage, cached, limit uint64
		want                 bool
	}{{100, 0, 512, true}, {600, 0, 512, false}, {600, 400, 512, true}, {510, 0, 512, false}, {0, 0, 512, false}, {10, 20, 512, true}} {
		use := container.MemoryStats{Usage: c.usage * units.MiB, Stats: map[string]uint64{"inactive_file": c.cached * units.MiB}}
		if got := fitsMemory(use, int64(c.limit*units.MiB)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
	check.Equal(t, [4]bool{lowersMemory(2, 1), lowersMemory(0, 1), lowersMemory(1, 2), lowersMemory(1, 0)}, [4]bool{true, true, false, false})
}

func TestAMountsTargetFollowsTheImagesLinks(t *testing.T) {
	image := map[string]string{"/var": "", "/var/run": "/run", "/run/lock": "", "/etc": "", "/etc/localtime": "/usr/share/zoneinfo/UTC"}
	for target, want := range map[string]string{
		"/var/run/a/b.sock": "/run/a/b.sock", "/var/run": "/run", "/var/run/lock": "/run/lock", "/etc/localtime": "/usr/share/zoneinfo/UTC", "/var/new": "/var/new",
	} {
		got, err := followLinks(target, func(name string) (container.PathStat, error) {
			if link, exists := image[name]; exists {
				return container.PathStat{LinkTarget: link}, nil
			}
			return container.PathStat{}, errdefs.ErrNotFound
		})
		check.Must(t, err)
		check.Equal(t, got, want)
	}
}
