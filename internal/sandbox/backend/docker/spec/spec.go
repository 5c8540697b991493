// Package spec turns a profile's settings into the container that the engine is asked for. It
// calls no engine. Plan does what needs no image, and Spec.Request the rest.
package spec

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/go-units"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
)

// Spec is a sandbox as its settings describe it.
type Spec struct {
	Identity Identity
	Image    string
	Pull     PullPolicy
	Platform *ocispec.Platform
	// Workdir, if set, takes the place of terminal.cwd.
	Workdir string
	// Workspace says, for people, where /workspace is kept.
	Workspace string
	// Folders are the sandbox's persistent folders here, and Sources other folders that it mounts.
	// Both must be made before it starts.
	Folders, Sources []string
	// VolumeTargets are where it mounts persistent volumes of its own, in place of Folders.
	VolumeTargets []string
	Warnings      []string

	config   container.Config
	host     container.HostConfig
	networks []attachment
	endpoint network.EndpointSettings // what --ip and --network-alias add to the first network
	// agentMounts are the profile's skills and caches. They are apart from host.Mounts, which the settings decide.
	agentMounts []mount.Mount
	persistent  bool
	network     bool
	filtered    bool // Its connections go through the server.
	snapCompat  bool
	extraArgs   []string
	// shmSize is terminal.docker_shm_size, if that is set.
	shmSize  *int64
	hostUser string
	diskMB   int64
	site     Site
	engine   Engine

	// The rest is for isolation. mountKey is the key whose mounts are being read.
	judge     Judge
	mountKey  string
	byRoot    bool // The item that is being read is of root's defaults.
	flagNames []string
	needs     []string
	listed    map[string]listedMount // by target
	guarded   []Guarded
	anchors   []mount.Mount
}

// PullPolicy says when an image is pulled.
type PullPolicy string

// The values of --pull.
const (
	PullMissing PullPolicy = "missing"
	PullAlways  PullPolicy = "always"
	PullNever   PullPolicy = "never"
)

// Plan works out a sandbox. An error names the setting that is wrong.
func Plan(s settings.Settings, site Site, id Identity) (*Spec, error) {
	sp := &Spec{
		Identity: id, Image: s.Image, Pull: PullMissing, site: site, persistent: s.Persistent, diskMB: s.DiskMB,
		network: s.Network, snapCompat: s.SnapCompat, extraArgs: s.ExtraArgs,
		hostUser: fmt.Sprintf("%d:%d", site.UID, site.GID),
		config:   container.Config{Labels: id.Labels(), Volumes: map[string]struct{}{}},
		host:     container.HostConfig{Tmpfs: map[string]string{}},
	}
	sp.judge, sp.listed, sp.mountKey = JudgeOf(s), map[string]listedMount{}, "docker_volumes"
	sp.host.NanoCPUs = nanoCPUs(s.CPU)
	sp.host.Memory = s.MemoryMB * units.MiB
	sp.host.PidsLimit = new(s.Pids)
	if s.Source("docker_shm_size") != settings.SourceDefault {
		sp.shmSize = &s.ShmSize
	}
	if s.MountCwd {
		sp.Workdir = settings.Workspace
	}
	if s.RunAsHostUser {
		sp.config.User = sp.hostUser
	}
	roots := sp.rootsPart("docker_volumes", s.Volumes)
	for i, volume := range s.Volumes {
		sp.byRoot = i < roots
		if err := sp.addVolume(volume); err != nil {
			return nil, s.Errorf("docker_volumes", "%w", err)
		}
	}
	sp.mountKey = "docker_extra_args"
	if err := sp.applyFlags(s.ExtraArgs); err != nil {
		return nil, s.Errorf("docker_extra_args", "%w", err)
	}
	if err := sp.filterEgress(s); err != nil {
		return nil, err
	}
	for i, pair := range sp.config.Env {
		sp.config.Env[i] = s.HideVariable(pair)
	}
	if !s.Network && len(sp.networks) == 0 {
		sp.networks = []attachment{{name: network.NetworkNone}}
	} else if !s.Network && sp.networks[0].name != network.NetworkNone {
		sp.warn("terminal.docker_network is false, but --network in docker_extra_args wins: the sandbox has a network")
	}
	if err := sp.addOwnMounts(s); err != nil {
		return nil, err
	}
	if err := sp.judgePlan(); err != nil {
		return nil, err
	}
	if s.SnapCompat {
		sp.warn("terminal.docker_snap_compat is on, so a setuid program in the sandbox can gain rights there")
	}
	return sp, nil
}

// anyHome stands for the profile's folder in Check, which reads no file.
const anyHome = "/PROFILE"

// Check finds the mistakes in docker_volumes and docker_extra_args that show without an engine.
func Check(s settings.Settings) error {
	asWritten := func(path string) (string, bool, error) { return path, true, nil }
	s.CredentialFiles, s.MountCwd, s.Persistent = nil, false, false
	_, err := Plan(s, Site{Volume: anyHome, Home: anyHome, Paths: Paths{Mounts: []Mount{{Here: anyHome, There: anyHome}}}, Resolve: asWritten}, Identity{})
	return err
}

func (sp *Spec) warn(format string, args ...any) {
	sp.Warnings = append(sp.Warnings, fmt.Sprintf(format, args...))
}

// ReadOnly reports whether the container's root file system is read-only.
func (sp *Spec) ReadOnly() bool { return sp.host.ReadonlyRootfs }

// Image is what matters of the image that a sandbox will run.
type Image struct {
	Ref, ID    string
	StandIn    bool
	User       string
	Entrypoint []string
	Env        []string
	Volumes    []string
	Labels     map[string]string
	// Large lists the folders whose files would take too much of a tmpfs.
	Large []string
	// OwnsHome says that the container's user has a home folder in the image.
	OwnsHome bool
	// UID is that user's, if the image knows its name.
	UID int
}

func (im Image) hasOwnInit() bool {
	return len(im.Entrypoint) > 0 && im.Entrypoint[0] == "/init" && im.Labels[LabelOurImage] == ""
}

func (im Image) sets(variable string) bool {
	return slices.ContainsFunc(im.Env, func(v string) bool { return strings.HasPrefix(v, variable+"=") })
}

// Request is what the engine's create call takes.
type Request struct {
	Config  *container.Config
	Host    *container.HostConfig
	Network *network.NetworkingConfig
}

// Request completes the spec for one image and one engine.
func (sp *Spec) Request(im Image, engine Abilities) Request {
	config, host := sp.config, sp.host
	host.Mounts = slices.Concat(host.Mounts, sp.agentMounts)
	config.Image = im.Ref
	config.Labels = sp.labels(im)
	config.WorkingDir = settings.Workspace
	config.User = sp.User(im)
	config.Env = append(sp.environment(im, config.User), config.Env...)
	config.Healthcheck = &container.HealthConfig{Test: []string{"NONE"}}
	if config.StopSignal == "" {
		config.StopSignal = "SIGTERM" // The image's own signal was meant for the entrypoint that is replaced.
	}

	keep := append([]string{sandbox.SandboxdPath, "keep"}, sp.sharedFlags()...)
	ownInit := im.hasOwnInit()
	if ownInit {
		config.Entrypoint, config.Cmd = im.Entrypoint, keep
	} else {
		config.Entrypoint, config.Cmd = keep[:1], keep[1:]
	}
	if ownInit || host.Init == nil {
		host.Init = new(!ownInit && !sp.snapCompat)
	}

	sp.harden(&host)
	sp.limit(&host, engine)
	sp.addTmpfs(&config, &host, im, ownInit)
	sp.isolate(&host)
	sp.relabel(&host)
	return Request{Config: &config, Host: &host, Network: sp.connect(&host)}
}

func (sp *Spec) labels(im Image) map[string]string {
	labels := map[string]string{}
	for _, name := range ownLabels() {
		if im.Labels[name] != "" {
			labels[name] = "" // An image committed from a sandbox passes its labels on.
		}
	}
	maps.Copy(labels, sp.config.Labels)
	labels[LabelShape], labels[LabelImage], labels[LabelDisk] = sp.shape(sp.agentMounts), naming.Hash(sp.Image), strconv.FormatInt(sp.diskMB, 10)
	for name, value := range map[string]string{LabelShm: sp.shmLabel(), LabelAgentMounts: sp.agentMountsLabel(), LabelGrants: sp.grantsLabel()} {
		if value != "" {
			labels[name] = value
		}
	}
	if sp.snapCompat {
		labels[LabelSnapCompat] = "1"
	}
	if im.StandIn {
		labels[LabelStandIn] = "1"
	}
	return labels
}

func (sp *Spec) environment(im Image, user string) []string {
	var env []string
	// A user of the image keeps the home that it has there. In memory, that must be one which it can write to.
	hasHome := user != sp.hostUser && (sp.persistent && (im.sets("HOME") || !numeric(user)) || !sp.persistent && im.OwnsHome)
	if !IsRoot(user) && !hasHome {
		env = append(env, "HOME="+home)
	}
	// Git refuses a repository that belongs to someone else, as a mounted one does. This holds where /etc/gitconfig cannot be written.
	if !im.sets("GIT_CONFIG_PARAMETERS") {
		env = append(env, "GIT_CONFIG_PARAMETERS='safe.directory=*'")
	}
	return env
}

// harden adds the default capabilities, but for those that a --cap-drop names.
func (sp *Spec) harden(host *container.HostConfig) {
	kept := []string{"DAC_OVERRIDE", "CHOWN", "FOWNER"}
	if sp.config.User != sp.hostUser {
		kept = append(kept, "SETUID", "SETGID", "KILL")
	}
	kept = slices.DeleteFunc(kept, func(name string) bool {
		return slices.Contains(host.CapDrop, name) || slices.Contains(host.CapDrop, "ALL")
	})
	host.CapAdd = slices.Concat(kept, host.CapAdd)
	if !slices.Contains(host.CapAdd, "ALL") {
		host.CapDrop = slices.Concat([]string{"ALL"}, host.CapDrop)
	}
	if !sp.snapCompat && !slices.ContainsFunc(host.SecurityOpt, func(opt string) bool { return strings.HasPrefix(opt, "no-new-privileges") }) {
		host.SecurityOpt = slices.Concat([]string{"no-new-privileges"}, host.SecurityOpt)
	}
}

// IsRoot reports whether a container's `user[:group]` is root.
func IsRoot(user string) bool {
	name, _, _ := strings.Cut(user, ":")
	return name == "" || name == "0" || name == "root"
}

// IsOtherUser reports whether a container's user is neither the engine's root nor the owner of its folders.
func (sp *Spec) IsOtherUser(user string) bool {
	if sp.isRemapped() && !sp.site.Paths.Remote {
		return true
	}
	return !IsRoot(user) && (user != sp.engine.OwnUser(sp.hostUser, sp.site.Paths) || sp.site.Paths.Remote)
}

func numeric(user string) bool {
	name, _, _ := strings.Cut(user, ":")
	_, err := strconv.ParseUint(name, 10, 32)
	return err == nil
}
