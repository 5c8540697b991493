package spec

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/google/go-cmp/cmp"

	"hermes-supervisor/internal/sandbox/settings"
)

var able = Abilities{CPUs: 4, CPU: true, Memory: true, Swap: true, Pids: true, Disk: true}

// site is a container with a bind mount for the volume, a named volume, and a tmpfs inside the first.
func site() Site {
	return Site{
		Volume: "/opt/data", Home: "/opt/data/profiles/coder", UID: 10000, GID: 10000,
		Paths: Paths{Mounts: []Mount{
			{Here: "/opt/data", There: "/srv/x"},
			{Here: "/opt/data/scratch"},
			{Here: "/shared", There: "/var/lib/docker/volumes/shared/_data", Volume: "shared"},
		}},
		Resolve: func(path string) (string, bool, error) {
			return strings.Replace(path, "/coder/link", "/other/.env", 1), !strings.Contains(path, "missing"), nil
		},
	}
}

func trySettings(at Site, terminal string) (settings.Settings, error) {
	return settings.Parse(at.Home, []byte("terminal: {"+terminal+"}"), nil, func(string) (string, bool) { return "", false })
}

func settingsOf(t *testing.T, at Site, terminal string) settings.Settings {
	t.Helper()
	s, err := trySettings(at, terminal)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func tryPlan(at Site, terminal string) (*Spec, error) {
	s, err := trySettings(at, terminal)
	if err != nil {
		return nil, err
	}
	id := Identity{Install: "i", Profile: "coder", Task: "default"}
	if !s.PersistAcrossProcesses {
		id.Process = "p"
	}
	return Plan(s, at, id)
}

func plan(t *testing.T, terminal string) *Spec {
	t.Helper()
	sp, err := tryPlan(site(), terminal)
	if err != nil {
		t.Fatal(err)
	}
	return sp
}

func request(t *testing.T, terminal string) Request {
	t.Helper()
	return plan(t, terminal).Request(Image{Ref: "image"}, able)
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mounts(r Request) []string {
	all := slices.Clone(r.Host.Binds)
	for _, m := range r.Host.Mounts {
		all = append(all, m.Source+":"+m.Target+map[bool]string{true: ":ro"}[m.ReadOnly])
	}
	return all
}

func TestTheDefaultSandboxMountsOnlyItsOwnFolders(t *testing.T) {
	same(t, "mounts", mounts(request(t, "")), []string{
		"/srv/x/profiles/coder/sandboxes/docker/default/workspace:/workspace",
		"/srv/x/profiles/coder/sandboxes/docker/default/home:/root",
		"/srv/x/profiles/coder/skills:/root/.hermes/skills:ro",
		"/srv/x/profiles/coder/cache:/root/.hermes/cache:ro",
	})
}

func TestVolumeSourcesAreTranslatedOnlyUnderOurMounts(t *testing.T) {
	for written, want := range map[string]string{
		"/opt/data/in:/in:ro":   "/srv/x/in:/in:ro",
		"/opt/database:/in":     "/opt/database:/in",
		"/shared/a/../b:/in:z":  "/var/lib/docker/volumes/shared/_data/b:/in:z",
		"./notes:/in":           "/srv/x/profiles/coder/notes:/in",
		"shared:/in":            "shared:/in",
		"/host/missing:/in:rw":  "/host/missing:/in:rw",
		"/host/app:/workspace/": "/host/app:/workspace/",
	} {
		same(t, written, request(t, "docker_volumes: ['"+written+"']").Host.Binds, []string{want})
	}
}

func TestAVolumeAtTheWorkspaceReplacesTheDefault(t *testing.T) {
	for _, terminal := range []string{
		"docker_volumes: ['/app:/workspace/']",
		"docker_volumes: ['/app:/workspace'], container_persistent: false",
		"docker_extra_args: ['--mount=type=bind,src=/app,dst=/workspace']",
	} {
		r := request(t, terminal)
		at := slices.DeleteFunc(mounts(r), func(m string) bool { return !strings.Contains(m, ":/workspace") })
		if len(at) != 1 || !strings.HasPrefix(at[0], "/app:") || r.Host.Tmpfs["/workspace"] != "" {
			t.Errorf("%s: mounts %v, tmpfs %v", terminal, at, r.Host.Tmpfs)
		}
	}
}

func TestAMountOfAProfilesHomeIsRefused(t *testing.T) {
	for _, source := range []string{"/opt/data", "/opt/data/", "/opt/data/profiles", "/opt/data/profiles/other", ".", "/srv/x", "/srv", "/", "/srv/x/profiles/other/", "/srv/y/../x"} {
		for _, terminal := range []string{
			"docker_volumes: ['" + source + ":/in:ro']",
			"docker_extra_args: [--mount, 'type=bind,src=" + source + ",dst=/in']",
		} {
			if _, err := tryPlan(site(), terminal); err == nil || !strings.Contains(err.Error(), "a profile's home") {
				t.Errorf("%s: got %v", terminal, err)
			}
		}
	}
	onVolume := site()
	onVolume.Paths.Mounts[0].Volume = "data"
	if _, err := tryPlan(onVolume, "docker_volumes: ['data:/in']"); err == nil {
		t.Error("the data volume was mounted by name")
	}
}

func TestWrongSettingsAreNamed(t *testing.T) {
	for terminal, want := range map[string]string{
		"docker_volumes: ['/a:relative']":                                 "absolute path",
		"docker_volumes: ['~/a:/a']":                                      "no shell expands it",
		"docker_volumes: ['/a:/a:readonly']":                              `"readonly"`,
		"docker_volumes: ['/a:/.hermes/x']":                               "reserved",
		"docker_volumes: ['/a:/in', '/b:/in/']":                           "two mounts",
		"docker_volumes: ['/opt/data/scratch/a:/a']":                      "cannot see",
		"sandbox_dir: /elsewhere":                                         "cannot see /elsewhere",
		"cwd: /opt/data, docker_mount_cwd_to_workspace: true":             "a profile's home",
		"cwd: /shared/missing, docker_mount_cwd_to_workspace: true":       "does not exist",
		"credential_files: [link]":                                        "leads out of this profile",
		"docker_extra_args: [--gpu, all]":                                 `--gpu is not supported; did you mean "--gpus"`,
		"docker_extra_args: [--rm]":                                       "--rm is not supported",
		"docker_extra_args: [-it]":                                        "-i is not supported",
		"docker_extra_args: [--dns]":                                      "--dns: it needs a value",
		"docker_extra_args: [--hostname, --read-only]":                    "--hostname: it needs a value",
		"docker_extra_args: [--memory, lots]":                             "--memory",
		"docker_extra_args: [--read-only, 'yes']":                         "item 2 is not a flag",
		"docker_extra_args: [--label, hermes-install=x]":                  "hermes-install",
		"docker_extra_args: [--blkio-weight, '70000']":                    "in range",
		"docker_extra_args: [--security-opt, seccomp=/no/such/file.json]": "seccomp profile",
	} {
		key, _, _ := strings.Cut(terminal, ":")
		if _, err := tryPlan(site(), terminal); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "terminal."+key+" (") {
			t.Errorf("%s: got %v, want %q", terminal, err, want)
		}
	}
}

func TestARemoteEngineGetsVolumesAndNothingFromThisDisk(t *testing.T) {
	remote := site()
	remote.Paths = Paths{Remote: true}
	sp, err := tryPlan(remote, "docker_volumes: ['/there:/in']")
	if err != nil {
		t.Fatal(err)
	}
	name := sp.Identity.Name()
	same(t, "mounts", mounts(sp.Request(Image{}, able)), []string{"/there:/in", name + "-workspace:/workspace", name + "-home:/root"})
	for _, terminal := range []string{"credential_files: [a]", "cwd: /shared, docker_mount_cwd_to_workspace: true", "docker_volumes: ['/opt/data/a:/a']"} {
		if _, err := tryPlan(remote, terminal); err == nil || !strings.Contains(err.Error(), "remote") {
			t.Errorf("%s: got %v", terminal, err)
		}
	}
}

func TestEverySpellingOfAFlagMeansTheSame(t *testing.T) {
	want := request(t, "docker_extra_args: [--env, A=b c]").Config.Env
	for _, args := range []string{"--env=A=b c", "--env A=b c", "-e, A=b c", "-eA=b c", "-e=A=b c", "-e A=b c"} {
		same(t, args, request(t, "docker_extra_args: ["+args+"]").Config.Env, want)
	}
}

func TestFlagsAreAppliedLast(t *testing.T) {
	r := request(t, "docker_run_as_host_user: true, docker_extra_args: [-u, root, -m, 128m, --cap-drop, cap_chown, --cap-add, net_raw, "+
		"--tmpfs, '/tmp:size=1m', --security-opt, no-new-privileges=false]")
	same(t, "capabilities", r.Host.CapAdd, []string{"DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID", "KILL", "NET_RAW"})
	same(t, "security", r.Host.SecurityOpt, []string{"no-new-privileges=false"})
	same(t, "tmpfs", []string{r.Host.Tmpfs["/tmp"], r.Host.Tmpfs["/var/tmp"]}, []string{"size=1m", "rw,nosuid,noexec,size=64m"})
	same(t, "no capabilities", len(request(t, "docker_extra_args: [--cap-drop, all]").Host.CapAdd), 0)
}

func TestOnlyAnEntrypointOfInitIsKept(t *testing.T) {
	keep := []string{"/.hermes/sandboxd", "keep"}
	for name, c := range map[string]struct {
		image Image
		kept  bool
	}{
		"s6":    {Image{Entrypoint: []string{"/init"}}, true},
		"ours":  {Image{Entrypoint: []string{"/init"}, Labels: map[string]string{LabelOurImage: "1"}}, false},
		"other": {Image{Entrypoint: []string{"/entry.sh"}}, false},
	} {
		r := plan(t, "").Request(c.image, able)
		want := keep
		if c.kept {
			want = append([]string{"/init"}, keep...)
		}
		same(t, name, slices.Concat([]string(r.Config.Entrypoint), r.Config.Cmd), want)
		same(t, name+" has an init added, and a noexec /run", []bool{*r.Host.Init, strings.Contains(r.Host.Tmpfs["/run"], "noexec")}, []bool{!c.kept, !c.kept})
	}
}

func TestALimitThatTheEngineLacksIsSkipped(t *testing.T) {
	sp, weak := plan(t, "container_pids: 0"), Abilities{CPUs: 4}
	host := sp.Request(Image{}, weak).Host
	same(t, "resources", host.Resources, container.Resources{})
	same(t, "storage", len(host.StorageOpt), 0)
	same(t, "lacking", sp.Lacking(weak), []string{"container_cpu", "container_memory", "container_disk"})
	same(t, "updates", len(sp.Updates(host.Resources, weak)), 0)
	same(t, "a quota where there is one", request(t, "").Host.StorageOpt["size"], "51200m")
}

func TestUpdates(t *testing.T) {
	have := request(t, "").Host.Resources
	for terminal, want := range map[string][]Update{
		"":                      nil,
		"container_cpu: 64":     {{"container_cpu", &container.Resources{NanoCPUs: 4e9}}},
		"container_cpu: 0":      {{"container_cpu", &container.Resources{NanoCPUs: 4e9}}},
		"container_memory: 64":  {{"container_memory", &container.Resources{Memory: 64 << 20, MemorySwap: 128 << 20}}},
		"container_memory: 0":   {{Key: "container_memory"}},
		"container_pids: 0":     {{"container_pids", &container.Resources{PidsLimit: new(int64(-1))}}},
		"container_cpu: 1.0001": nil,
	} {
		same(t, terminal, plan(t, terminal).Updates(have, able), want)
	}
}

// FuzzFlags holds that no flags take away the labels that a sandbox is found by, or mount a home.
func FuzzFlags(f *testing.F) {
	for _, name := range Flags() {
		f.Add("--"+name, "/srv/x:/in")
		f.Add("--"+name, "hermes-agent=0")
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		s := settings.Defaults(site().Home)
		s.ExtraArgs = []string{first, second}
		id := Identity{Install: "i", Profile: "coder", Task: "default"}
		sp, err := Plan(s, site(), id)
		if err != nil {
			return
		}
		r := sp.Request(Image{}, able)
		for name, value := range id.Labels() {
			same(t, name, r.Config.Labels[name], value)
		}
		if slices.ContainsFunc(mounts(r), func(m string) bool { return strings.HasPrefix(m, "/srv/x:") }) {
			t.Errorf("mounts %v", mounts(r))
		}
	})
}

func TestTheManualListsEveryKeyAndFlag(t *testing.T) {
	page, err := os.ReadFile("../../../../../docs/sandbox-settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range append(settings.Keys(), dashed(Flags())...) {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("%s is missing", name)
		}
	}
}
