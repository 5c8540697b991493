package spec

import (
	"archive/tar"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
)

func planOn(t *testing.T, engine Engine, terminal string) *Spec {
	t.Helper()
	sp := plan(t, terminal)
	sp.On(engine)
	return sp
}

func TestTheHostUserIsRootOnlyBesideARootlessEngine(t *testing.T) {
	for _, c := range []struct {
		engine Engine
		paths  Paths
		want   string
	}{
		{Engine{}, SamePaths(), "10000:10000"},
		{Engine{Rootless: true}, SamePaths(), "0:0"},
		{Engine{Rootless: true}, site().Paths, "10000:10000"},
		{Engine{Rootless: true}, Paths{Remote: true}, "10000:10000"},
	} {
		at := site()
		at.Paths = c.paths
		sp, err := tryPlan(at, "docker_run_as_host_user: true")
		if err != nil {
			t.Fatal(err)
		}
		before := sp.Request(Image{}, able)
		sp.On(c.engine)
		same(t, "user", sp.Request(Image{}, able).Config.User, c.want)
		same(t, "an older container matches", sp.Matches(before.Config.Labels, before.Host), true)
	}
}

func TestARemappedSandboxStaysRemappedAndIsLetIntoItsFolders(t *testing.T) {
	remap := Engine{Remap: true, RootUID: 1000, RootGID: 2000}
	sp := planOn(t, remap, "")
	same(t, "userns", sp.Request(Image{}, able).Host.UsernsMode, "")
	same(t, "root is another user", sp.IsOtherUser(""), true)
	same(t, "with --userns=host", planOn(t, remap, "docker_extra_args: [--userns=host]").IsOtherUser(""), false)
	entry := tar.Header{Uid: 1005, Gid: 2000}
	sp.Unmap(&entry)
	same(t, "owner", []int{entry.Uid, entry.Gid}, []int{5, 0})
}

func TestAHelperIsUnconfinedOnlyAsFarAsThePlatformNeeds(t *testing.T) {
	for engine, want := range map[Engine]string{
		{}: "no-new-privileges ", {Snap: true}: " ", {SELinux: true}: "no-new-privileges,label=disable ", {Remap: true}: "no-new-privileges host",
	} {
		host := container.HostConfig{SecurityOpt: []string{"no-new-privileges"}, Mounts: []mount.Mount{{}}}
		engine.Unconfine(&host)
		same(t, engine.String(), strings.Join(host.SecurityOpt, ",")+" "+string(host.UsernsMode), want)
	}
}

func TestPodmanGivesATmpfsToTheUserInItsOwnWords(t *testing.T) {
	for engine, want := range map[Engine]string{{}: "rw,nosuid,exec,uid=10000,size=1g", {Podman: true}: "rw,nosuid,exec,U,size=1g"} {
		sp := planOn(t, engine, "docker_run_as_host_user: true, container_persistent: false")
		same(t, engine.String(), sp.Request(Image{}, able).Host.Tmpfs[home], want)
	}
}

func TestPodmanGetsANewCPULimitAsAQuota(t *testing.T) {
	have := request(t, "").Host.Resources
	for engine, want := range map[Engine]container.Resources{{}: {NanoCPUs: 5e8}, {Podman: true}: {CPUPeriod: 100000, CPUQuota: 50000}} {
		same(t, engine.String(), planOn(t, engine, "container_cpu: 0.5").Updates(have, able), []Update{{"container_cpu", &want}})
	}
}

func TestSELinuxRelabelsOnlyWhatIsOnTheDataVolume(t *testing.T) {
	const terminal = "docker_volumes: ['/srv/code:/code'], docker_extra_args: [--mount, 'type=bind,src=/home/kim,dst=/kim']"
	r := planOn(t, Engine{SELinux: true}, terminal).Request(Image{}, able)
	same(t, "mounts", mounts(r), []string{
		"/srv/code:/code",
		"/srv/x/profiles/coder/sandboxes/docker/default/workspace:/workspace:z",
		"/srv/x/profiles/coder/sandboxes/docker/default/home:/root:z",
		"/srv/x/profiles/coder/skills:/root/.hermes/skills:ro,z",
		"/srv/x/profiles/coder/cache:/root/.hermes/cache:ro,z",
		"/home/kim:/kim",
	})
	later := plan(t, terminal)
	later.agentMounts = nil
	same(t, "it matches after the skills have moved", later.Matches(r.Config.Labels, r.Host), true)
}

func TestAdviceFitsThePlatformAndTheSettings(t *testing.T) {
	for _, c := range []struct {
		engine                          Engine
		terminal, advice, failure, hint string
	}{
		{Engine{}, "docker_run_as_host_user: true, docker_volumes: ['/a:/a']", "", "operation not permitted, permission denied", ""},
		{Engine{Snap: true}, "", "docker_snap_compat", "exec /sbin/docker-init: operation not permitted", "docker_snap_compat"},
		{Engine{Snap: true}, "", "docker_snap_compat", "no space left on device", ""},
		{Engine{Snap: true}, "docker_snap_compat: true", "", "operation not permitted", ""},
		{Engine{Remap: true}, "", "", "Permission denied", "userns-remap"},
		{Engine{Remap: true}, "docker_run_as_host_user: true", "--userns=host", "", ""},
		{Engine{Remap: true}, "credential_files: [token.json]", "--userns=host", "", ""},
		{Engine{Remap: true}, "docker_run_as_host_user: true, docker_extra_args: [--userns=host]", "", "permission denied", ""},
		{Engine{SELinux: true}, "docker_volumes: ['/a:/a:ro,Z', 'named:/b']", "", "permission denied", "SELinux"},
		{Engine{SELinux: true}, "docker_volumes: ['/a:/a']", "option z", "", ""},
		{Engine{SELinux: true}, "docker_volumes: ['/a:/a'], docker_extra_args: [--security-opt, label=disable]", "", "", ""},
	} {
		sp := planOn(t, c.engine, c.terminal)
		advice, hint := sp.Advice(), sp.Hint(c.failure)
		if len(advice) != min(len(c.advice), 1) || len(advice) == 1 && !strings.Contains(advice[0].Fix, c.advice) ||
			!strings.Contains(hint, c.hint) || (hint == "") != (c.hint == "") {
			t.Errorf("%+v: got %+v, %q", c, advice, hint)
		}
	}
}

func TestMountsMoveToWhereTheImagesLinksLead(t *testing.T) {
	const terminal = "docker_volumes: ['/a:/var/run/a/:ro', '/var/lock', '/b:/workspace/b'], docker_extra_args: [--mount, 'type=bind,src=/c,dst=/var/run/c']"
	for _, engine := range []Engine{{Version: "20.10.24"}, {Version: "50.0", Podman: true}} {
		same(t, engine.String(), planOn(t, engine, terminal).LinkedTargets(), nil)
	}
	current := Engine{Version: "28.5.2+dfsg3"}
	same(t, "by default", len(planOn(t, current, "").LinkedTargets()), 0)
	sp := planOn(t, current, terminal)
	same(t, "targets", sp.LinkedTargets(), []string{"/var/lock", "/var/run/c", "/var/run/a"})
	r := sp.Request(Image{}, able)
	r.Retarget(map[string]string{"/var/lock": "/run/lock", "/var/run/c": "/run/c", "/var/run/a": "/run/a"})
	same(t, "mounts", mounts(r)[:3], []string{"/a:/run/a:ro", "/b:/workspace/b", "/c:/run/c"})
	same(t, "volumes", r.Config.Volumes, map[string]struct{}{"/run/lock": {}})
	same(t, "it matches", sp.Matches(r.Config.Labels, r.Host), true)
}
