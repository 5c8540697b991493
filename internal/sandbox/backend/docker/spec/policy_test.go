package spec

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"
	"pgregory.net/rapid"

	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/testutil/check"
)

func somePolicy() *policy.Policy {
	return &policy.Policy{
		Images: []string{"python:*", settings.DefaultImage},
		Mounts: []policy.Mount{{Source: "/srv/datasets", ReadOnly: true}, {Source: "/srv/out"}, {Source: "cache"}, {Source: "/opt/data/profiles/coder/share"}},
		Flags:  []string{"gpus", "memory", "memory-swap", "cpu-quota", "pids-limit", "mount", "env", "security-opt", "network"},
		Limits: policy.Limits{CPU: 2, MemoryMB: 1024, Pids: 512},
	}
}

func withPins(p *policy.Policy, pairs ...string) *policy.Policy {
	pins := policy.Pins{Terminal: map[string]policy.Pin{}}
	for pair := range slices.Chunk(pairs, 2) {
		pins.Terminal[pair[0]] = policy.Pin{Value: pair[1], Source: "pinned"}
	}
	p.Profiles = map[string]policy.Pins{"coder": pins}
	return p
}

func planUnder(p *policy.Policy, terminal string) (*Spec, error) {
	s, err := settings.ParseUnder(p, site().Home, []byte("terminal: {"+terminal+"}"), nil, func(string) (string, bool) { return "", false })
	if err != nil {
		return nil, err
	}
	return Plan(s, site(), Identity{Install: "i", Profile: "coder", Task: "default"})
}

func mustPlanUnder(t *testing.T, p *policy.Policy, terminal string) *Spec {
	t.Helper()
	sp, err := planUnder(p, terminal)
	check.Must(t, err)
	return sp
}

func TestThePolicyKnowsEveryFlag(t *testing.T) { same(t, "flags", policy.Flags(), Flags()) }

func TestARefusalNamesTheSettingAndThePolicysKey(t *testing.T) {
	for terminal, want := range map[string]string{
		"docker_image: node":                                                "isolation.images",
		"container_cpu: 2.5":                                                "isolation.limits.cpu",
		"container_memory: 2g":                                              "isolation.limits.memory",
		"container_pids: 513":                                               "isolation.limits.pids",
		"docker_volumes: ['/:/host']":                                       "isolation.mounts",
		"docker_volumes: ['/srv/datasets:/d']":                              "isolation.mounts",
		"docker_volumes: ['/srv/datasets/a:/d:rw']":                         "isolation.mounts",
		"docker_volumes: ['/srv/datasets2:/d:ro']":                          "isolation.mounts",
		"docker_volumes: ['/srv/out/../../etc:/d']":                         "isolation.mounts",
		"docker_volumes: ['/srv/out:/d:rshared']":                           "isolation.mounts",
		"docker_volumes: ['other:/d']":                                      "isolation.mounts",
		"docker_volumes: ['./memories:/d']":                                 "isolation.mounts",
		"docker_volumes: [/anonymous]":                                      "isolation.mounts",
		"docker_volumes: ['/srv/out:/.hermes']":                             "reserved",
		"docker_extra_args: [--privileged]":                                 "isolation.flags",
		"docker_extra_args: [-v/srv/out:/d]":                                "isolation.flags",
		"docker_extra_args: [--cpus=1]":                                     "isolation.flags",
		"docker_extra_args: [-m, 2g]":                                       "isolation.limits.memory",
		"docker_extra_args: [--memory=0]":                                   "isolation.limits.memory",
		"docker_extra_args: [--memory-swap=9g]":                             "isolation.limits.memory",
		"docker_extra_args: [--memory-swap=-1]":                             "isolation.limits.memory",
		"docker_extra_args: [--cpu-quota=900000]":                           "isolation.limits.cpu",
		"docker_extra_args: [--pids-limit=-1]":                              "isolation.limits.pids",
		"docker_extra_args: [-e, DOCKER_CERT_PATH]":                         "isolation.env",
		"docker_extra_args: [--security-opt, 'seccomp=../other/auth.json']": "outside the profile",
		"docker_extra_args: [--mount, 'type=bind,src=/etc,dst=/d']":         "isolation.mounts",
		"docker_extra_args: [--mount, 'src=cache,dst=/d,volume-opt=device=/,volume-opt=o=bind']": "isolation.mounts",
		"docker_extra_args: [--mount, 'type=bind,src=/srv/out,dst=/d,bind-propagation=rshared']": "isolation.mounts",
	} {
		key, _, _ := strings.Cut(terminal, ":")
		if _, err := planUnder(somePolicy(), terminal); err == nil || !strings.HasPrefix(err.Error(), "terminal."+key) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", terminal, err, want)
		}
	}
}

func TestWhatThePolicyAllows(t *testing.T) {
	sp := mustPlanUnder(t, somePolicy(), `docker_image: "python:3", docker_extra_args: [--gpus, all, -m, 512m, -e, A=b],
		docker_volumes: ["/srv/datasets/:/mnt/d:ro", "/srv/out:/out", "cache:/var/cache/pip", "/srv/datasets/a/../b:/b:ro", "./share:/workspace/share"]`)
	r := sp.Request(Image{}, able)
	same(t, "limits", []int64{r.Host.NanoCPUs, r.Host.Memory, *r.Host.PidsLimit}, []int64{2e9, 512 * units.MiB, 512})
	const task = "/srv/x/profiles/coder/sandboxes/docker/default/"
	skills, cache, anchor := asideOf(skillsTarget), asideOf(cacheTarget), asideOf("anchor /srv/datasets")
	same(t, "mounts", mounts(r), []string{
		"/srv/datasets:/mnt/d:ro", "/srv/out:/out", "cache:" + asideOf("/var/cache/pip"), task + "workspace:/workspace", task + "home:/root",
		"/srv/x/profiles/coder/skills:" + skills + ":ro", "/srv/x/profiles/coder/cache:" + cache + ":ro",
		"/srv/datasets/b:/b:ro", "/srv/x/profiles/coder/share:" + asideOf("/workspace/share"), "/srv/datasets:" + anchor + ":ro",
	})
	same(t, "links", Links(sp.Guarded()), []wire.Link{
		{Path: "/workspace/share", To: asideOf("/workspace/share")}, {Path: "/var/cache/pip", To: asideOf("/var/cache/pip")},
		{Path: skillsTarget, To: skills}, {Path: cacheTarget, To: cache},
	})
	same(t, "the folder below an entry", sp.guardOf("/b").Anchor+"/"+sp.guardOf("/b").Below, anchor+"/b")
}

func TestPinsAreRootsChoice(t *testing.T) {
	p := withPins(somePolicy(), "docker_image", "node", "container_memory", "4g", "docker_network", "false", "docker_volumes", `["/etc/pki:/etc/pki:ro"]`)
	r := mustPlanUnder(t, p, "").Request(Image{}, able)
	same(t, "pinned", fmt.Sprint(r.Host.Memory/units.GiB, r.Host.NetworkMode, r.Host.Binds), "4none[/etc/pki:/etc/pki:ro]")
	for _, flag := range []string{"--memory=512m", "--network=bridge", "--mount=src=cache,dst=/c"} {
		_, err := planUnder(p, "docker_extra_args: ['"+flag+"']")
		check.Contains(t, fmt.Sprint(err), "root has pinned")
	}
	sp := mustPlanUnder(t, withPins(somePolicy(), "docker_extra_args", `["--cpus=3", "--cap-add=SYS_PTRACE"]`), "")
	check.Equal(t, sp.judge.Exceeded(sp.Request(Image{}, able).Host), "")
}

func TestWhatOnlyTheImageOrTheEngineShows(t *testing.T) {
	sp := mustPlanUnder(t, &policy.Policy{Limits: policy.Limits{Pids: 64}}, "")
	own, others := Identity{Install: "i", Profile: "coder"}.Labels(), Identity{Install: "i", Profile: "other"}.Labels()
	check.Contains(t, fmt.Sprint(sp.CheckImage(Image{Entrypoint: []string{"/init"}}, false)), "terminal.docker_image", "/init")
	check.Contains(t, fmt.Sprint(sp.CheckImage(Image{Labels: others}, false)), "another profile's sandbox")
	check.Contains(t, fmt.Sprint(sp.CheckImage(Image{Labels: map[string]string{LabelCheckpoint: "key"}}, false)), "a checkpoint's")
	check.Must(t, sp.CheckImage(Image{Labels: own}, false))
	check.Must(t, sp.CheckImage(Image{Labels: others}, true))
	check.Contains(t, fmt.Sprint(sp.CheckEngine(Abilities{CPU: true, Memory: true})), "isolation.limits.pids")
	check.Must(t, sp.CheckEngine(Abilities{Pids: true}))

	for target, ends := range map[string]map[string]bool{
		"/workspace": {"/workspace": true, "/app": false}, "/etc/hosts": {"/tmp/x": false},
		"/var/run/x": {"/run/x": true, "/.hermes/sandboxd": false, "/workspace/x": false, "/": false},
	} {
		for end, allowed := range ends {
			check.Equal(t, sp.CheckTarget(target, end) == nil, allowed)
		}
	}
}

func TestAContainerIsJudgedUnderALaterPolicy(t *testing.T) {
	r := mustPlanUnder(t, somePolicy(), "docker_volumes: ['/srv/out:/out'], docker_extra_args: [--gpus, all]").Request(Image{}, able)
	for name, c := range map[string]struct {
		edit     func(*policy.Policy)
		granted  bool
		exceeded string
	}{
		"wider":              {func(p *policy.Policy) { p.Flags, p.Limits = policy.Flags(), policy.Limits{} }, true, ""},
		"an unused entry":    {func(p *policy.Policy) { p.Mounts = p.Mounts[1:] }, true, ""},
		"a pinned timeout":   {func(p *policy.Policy) { withPins(p, "timeout", "5") }, true, ""},
		"no flags":           {func(p *policy.Policy) { p.Flags = nil }, false, ""},
		"read-only":          {func(p *policy.Policy) { p.Mounts[1].ReadOnly = true }, false, ""},
		"pinned egress":      {func(p *policy.Policy) { withPins(p, "egress_allow", "[]") }, false, ""},
		"less memory":        {func(p *policy.Policy) { p.Limits.MemoryMB = 512 }, true, "isolation.limits.memory"},
		"a pinned lower cpu": {func(p *policy.Policy) { withPins(p, "container_cpu", "1") }, true, "the pinned terminal.container_cpu"},
	} {
		p := somePolicy()
		c.edit(p)
		judge := mustPlanUnder(t, p, "").judge
		if granted, exceeded := judge.Grants(r.Config.Labels), judge.Exceeded(r.Host); granted != c.granted || exceeded != c.exceeded {
			t.Errorf("%s: granted %v, exceeded %q", name, granted, exceeded)
		}
	}
	check.Equal(t, mustPlanUnder(t, somePolicy(), "").judge.Grants(request(t, "").Config.Labels), false)
}

// Whatever the settings say, the request holds only what the policy lists, and nothing that an agent can write is mounted
// where another mount could redirect it.
func TestNoSettingsGetPastThePolicy(t *testing.T) {
	sources := []string{"/", "/srv", "/srv/out", "/srv/out/a", "/srv/out/..", "/srv/datasets", "/srv/datasets/a", "cache", "other", "./share", "./share/../.env", "../other"}
	volume := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom(sources).Draw(t, "source") + ":" +
			rapid.SampledFrom([]string{"/d", "/mnt/a", "/mnt/a/b", "/workspace/w", "/root/.hermes/x", "/sbin", "/.hermes/"}).Draw(t, "target") +
			rapid.SampledFrom([]string{"", ":ro", ":ro", ":z"}).Draw(t, "options")
	})
	flag := rapid.Custom(func(t *rapid.T) string {
		return "--" + rapid.SampledFrom(Flags()).Draw(t, "flag") + "=" + rapid.SampledFrom([]string{"0", "-1", "true", "host", "64m", "9g", "a=b", "all"}).Draw(t, "value")
	})
	accepted := 0
	rapid.Check(t, func(t *rapid.T) {
		p := somePolicy()
		p.Flags = []string{"memory", "pids-limit", "cpus"}
		var volumes, flags []string
		var sp *Spec
		try := func(list *[]string, item string) {
			*list = append(*list, fmt.Sprintf("%q", item))
			next, err := planUnder(p, fmt.Sprintf("credential_files: [a/key], docker_volumes: [%s], docker_extra_args: [%s]", strings.Join(volumes, ","), strings.Join(flags, ",")))
			if err != nil {
				*list = (*list)[:len(*list)-1]
				return
			}
			sp, accepted = next, accepted+1
		}
		try(&flags, "--cpus=1")
		for range 10 {
			try(&volumes, volume.Draw(t, "volume"))
			try(&flags, flag.Draw(t, "flag"))
		}
		r := sp.Request(Image{Volumes: []string{"/var/lib/x"}, Large: []string{"/var/lib/x"}}, able)
		for _, text := range mounts(r) {
			m := mountOf(text)
			own := hostpath.Within("/srv/x/profiles/coder", m.Source) && !strings.HasSuffix(m.Source, ".env")
			fixed := hostpath.Within("/srv/datasets", m.Source) && m.ReadOnly
			if !own && !fixed && m.Source != "cache" && !hostpath.Within("/srv/out", m.Source) || m.Source != path.Clean(m.Source) {
				t.Fatalf("it mounts %s", text)
			}
			if m.Source != "/srv/datasets" && !isTopLevel(m.Target) || m.Target == "/.hermes" {
				t.Fatalf("%s can be redirected", text)
			}
			if own && !slices.ContainsFunc(sp.Guarded(), func(g Guarded) bool { return g.At == m.Target && g.Here != "" }) {
				t.Fatalf("%s is not confirmed", text)
			}
		}
		h := *r.Host
		if h.NanoCPUs <= 0 || h.NanoCPUs > 2e9 || h.Memory <= 0 || h.Memory > units.GiB || pids(h.Resources) <= 0 || pids(h.Resources) > 512 || len(r.Config.Volumes) > 0 {
			t.Fatalf("it has %+v and the volumes %v", h.Resources, r.Config.Volumes)
		}
		h.Binds, h.Mounts, h.Tmpfs, h.ShmSize, h.StorageOpt, h.NanoCPUs, h.Memory, h.MemorySwap, h.PidsLimit = nil, nil, nil, 0, nil, 0, 0, 0, nil
		want := container.HostConfig{
			NetworkMode: "default", Init: new(false), SecurityOpt: []string{"no-new-privileges"}, CapDrop: []string{"ALL"},
			CapAdd: []string{"DAC_OVERRIDE", "CHOWN", "FOWNER", "SETUID", "SETGID", "KILL"},
		}
		if !reflect.DeepEqual(h, want) {
			t.Fatalf("the rest is %+v", h)
		}
	})
	if accepted < 150 {
		t.Errorf("only %d settings were accepted, which shows little", accepted)
	}
}

func TestNothingIsMountedInsideWhatAnAgentCanChange(t *testing.T) {
	sp := mustPlanUnder(t, somePolicy(), `docker_volumes: ["cache:/workspace/x", "/srv/out:/etc", "/srv/datasets:/mnt/d:ro"]`)
	// The first two are volumes that an image may declare, at places that the plan's own mounts have left.
	for _, target := range []string{skillsTarget, "/workspace/x", "/etc/resolv.conf", asideOf(cacheTarget) + "/x"} {
		check.Contains(t, fmt.Sprint(sp.CheckTarget(target, target)), target+" would be mounted inside")
	}
	for _, g := range sp.Guarded() {
		check.Must(t, sp.CheckTarget(g.At, g.At))
	}
}
