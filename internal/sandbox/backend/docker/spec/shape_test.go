package spec

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/testutil/check"
)

// These are the labels on containers that the first release made. An upgrade must find them current.
func TestTheShapeOfReleasedContainersStillMatches(t *testing.T) {
	for terminal, shape := range map[string]string{
		"": "58eb7490d8637c93",
		"docker_network: false, container_persistent: false":                                    "62e169c82f6c4daa",
		"docker_run_as_host_user: true, sandbox_dir: /shared":                                   "81630b6013b99e46",
		"docker_volumes: ['./a:/a:ro', /b], credential_files: [token.json, skills, cache/x]":    "ea705c10b2594b08",
		"cwd: /shared, docker_mount_cwd_to_workspace: true":                                     "b6b1938000b377ac",
		"docker_extra_args: [--read-only, '--mount=type=bind,src=/s,dst=/root/.hermes/skills']": "e89c23ba5fdd509d",
		"docker_shm_size: 2g, docker_snap_compat: true, env_passthrough: [A]":                   "58eb7490d8637c93",
	} {
		same(t, terminal, request(t, terminal).Config.Labels[LabelShape], shape)
	}
}

func TestEachKeyHasTheEffectThatTheTableStates(t *testing.T) {
	const base = "cwd: /shared, "
	changes := map[string]string{
		"backend": "local", "docker_image": "other", "cwd": "/x", "timeout": "1", "lifetime_seconds": "1", "container_cpu": "2",
		"container_memory": "8000", "container_disk": "1", "container_pids": "0", "container_persistent": "false", "sandbox_dir": "/shared",
		"docker_persist_across_processes": "false", "docker_orphan_reaper": "false", "docker_network": "false", "docker_volumes": "['/a:/a']",
		"docker_mount_cwd_to_workspace": "true", "docker_run_as_host_user": "true", "docker_env": "{A: b}", "docker_forward_env": "[B]",
		"credential_files": "[a]", "docker_extra_args": "[--dns, 192.0.2.1]", "docker_shm_size": "2g", "docker_snap_compat": "true",
		"preview_domain": "example.com", "audit_days": "60", "audit_max_size": "1g", "idle_stop": "30m", "checkpoint_every": "10m", "checkpoint_keep": "3", "checkpoint_max_size": "1g",
		"egress_allow": "[]", "egress_deny": "[a.example]", "egress_secrets": "{A: [a.example]}", "egress_ca_files": "[a.pem]",
		"env_passthrough": "[B]", "forward_skill_env": "true", "shell_init_files": "[/a]", "auto_source_bashrc": "false",
	}
	old, before := request(t, base), settingsOf(t, site(), base)
	for _, key := range settings.Keys() {
		if prefix, _, _ := strings.Cut(key, "_"); prefix == "kubernetes" || prefix == "ssh" || prefix == "singularity" {
			continue // Its effect is on another backend's sandbox.
		}
		terminal := base + key + ": " + changes[key]
		sp, effect := plan(t, terminal), settings.NextCommand
		switch {
		case changes[key] == "":
			t.Errorf("%s needs a value in this test", key)
		case !sp.Matches(old.Config.Labels, old.Host):
			effect = settings.Replaces
		case len(sp.Updates(old.Host.Resources, able)) > 0:
			effect = settings.Updates
		case len(sp.Pending(old.Config.Labels, old.Host, able)) > 0:
			effect = settings.AfterReset
		}
		same(t, "the effect of "+key, effect, settings.EffectOf(key))
		same(t, "the fingerprint notices "+key, settingsOf(t, site(), terminal).Fingerprint() != before.Fingerprint(), effect != settings.NextCommand)
	}
	same(t, "a missing credential changes nothing", plan(t, "credential_files: [missing]").Matches(old.Config.Labels, old.Host), true)
}

// realSite is a named profile on this disk, with these folders.
func realSite(t *testing.T, folders ...string) Site {
	t.Helper()
	volume, err := filepath.EvalSymlinks(t.TempDir())
	check.Must(t, err)
	at := Site{Volume: volume, Home: volume + "/profiles/coder", Paths: SamePaths(), Resolve: hostpath.Guarded(volume, volume+"/profiles/coder/sandboxes")}
	for _, folder := range append(folders, ".") {
		check.Must(t, os.MkdirAll(filepath.Join(at.Home, folder), 0o755))
	}
	return at
}

func planAt(t *testing.T, at Site, config string) *Spec {
	t.Helper()
	s, err := settings.Parse(at.Home, []byte(config), nil, func(string) (string, bool) { return "", false })
	check.Must(t, err)
	sp, err := Plan(s, at, Identity{Install: "i", Profile: "coder", Task: "default"})
	check.Must(t, err)
	return sp
}

func TestTheAgentsFoldersAreWhereItExpectsThem(t *testing.T) {
	at := realSite(t, "team", "image_cache", "audio_cache", "cache/audio/in-use")
	sp := planAt(t, at, "skills: {external_dirs: [gone, team, ., team/]}")
	same(t, "mounts", mounts(sp.Request(Image{}, able))[2:], []string{
		at.Home + "/skills:/root/.hermes/skills:ro", at.Home + "/cache:/root/.hermes/cache:ro",
		at.Home + "/team:/root/.hermes/external_skills/0:ro", at.Home + "/image_cache:/root/.hermes/cache/images:ro",
	})
	same(t, "the mount point is made", slices.Contains(sp.Sources, at.Home+"/cache/images"), true)
	check.Contains(t, strings.Join(sp.Warnings, "\n"), "a profile's home")
}

func TestAChangeToOurOwnMountsWaitsForAReset(t *testing.T) {
	const external = "skills: {external_dirs: [team]}"
	for name, c := range map[string]struct {
		before, after, mkdir, link string
		stale                      bool
	}{
		"an external folder is added":   {after: external},
		"an external folder is dropped": {before: external, stale: true},
		"a cache appears":               {mkdir: "image_cache"},
		"skills becomes a link":         {link: "team", stale: true},
		"skills cannot be mounted":      {link: ".", stale: true},
	} {
		at := realSite(t, "team")
		old := planAt(t, at, c.before).Request(Image{}, able)
		check.Must(t, os.MkdirAll(filepath.Join(at.Home, c.mkdir), 0o755))
		if c.link != "" {
			check.Must(t, os.Symlink(c.link, at.Home+"/skills"))
		}
		sp := planAt(t, at, c.after)
		same(t, name+": kept", sp.Matches(old.Config.Labels, old.Host), true)
		same(t, name+": pending", sp.Pending(old.Config.Labels, old.Host, able), []string{"the mounts of skills and caches"})
		same(t, name+": must not start again", sp.HasStaleMounts(old.Config.Labels), c.stale)
	}
}

func TestAnEngineNeedNotReportMountsAsTheyWereGiven(t *testing.T) {
	sp := planAt(t, realSite(t, "image_cache"), "")
	labels := sp.Request(Image{}, able).Config.Labels
	same(t, "kept, and stale", []bool{sp.Matches(labels, &container.HostConfig{}), sp.HasStaleMounts(labels)}, []bool{true, false})
}

func TestTheDefaultTaskTakesOverTheAgentsFolderOnlyWhenItHasNone(t *testing.T) {
	const agents = "sandboxes/docker/profile_coder-196e5f9daec2"
	for have, want := range map[string]string{
		"":                                   "sandboxes/docker/default",
		agents:                               agents,
		agents + " sandboxes/docker/default": agents,
		agents + " sandboxes/docker/default/home": "sandboxes/docker/default",
	} {
		at := realSite(t, strings.Fields(have)...)
		same(t, have, planAt(t, at, "").Workspace, at.Home+"/"+want+"/workspace")
		same(t, "another task", TaskFolder(settings.Defaults(at.Home), "a"), at.Home+"/sandboxes/docker/a")
	}
}

func TestTheSizeOfShm(t *testing.T) {
	for terminal, want := range map[string]int64{
		"": 1 << 30, "container_memory: 512": 256 << 20, "docker_shm_size: 4g": 4 << 30, "docker_shm_size: ''": 0, "docker_shm_size: 0": 0,
		"docker_shm_size: lots": 1 << 30, "docker_shm_size: 4g, docker_extra_args: [--shm-size=2m]": 2 << 20,
	} {
		r := request(t, terminal)
		same(t, terminal, r.Host.ShmSize, want)
		same(t, terminal+": pending", len(plan(t, terminal).Pending(r.Config.Labels, r.Host, able)), 0)
	}
	old := request(t, "")
	same(t, "the default, spelt out", len(plan(t, "docker_shm_size: 1g").Pending(old.Config.Labels, old.Host, able)), 0)
}

func TestSnapCompatDropsTwoFlagsAndNoOtherHardening(t *testing.T) {
	want, got := request(t, "").Host, request(t, "docker_snap_compat: true").Host
	want.Init, want.SecurityOpt = new(false), nil
	same(t, "the host's settings", got, want)
}
