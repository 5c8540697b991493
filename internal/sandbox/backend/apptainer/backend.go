// Package apptainer is the backend whose sandboxes are instances of Apptainer, or Singularity, on this machine.
// It needs no daemon and no root.
package apptainer

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/lifecycle"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

const (
	name = settings.ApptainerBackend
	// stateFolder, in the profile's sandboxes/, has a folder for each instance, and the images that were pulled.
	stateFolder   = "." + name
	unappliedKeys = "container_disk credential_files docker_extra_args docker_shm_size docker_snap_compat"
)

// Kind is this backend's entry in the registry.
func Kind() driver.Kind {
	return driver.Kind{
		Name: name, CheckUse: checkUse, RunState: stateFolder, RemoveCommand: "apptainer instance stop", RemovesByName: true,
		New: func(p driver.Profile, sandboxd string) driver.Driver {
			b := &Backend{host: &host{profile: p, sandboxd: sandboxd}}
			b.Backend = lifecycle.New(name, p, b)
			return b
		},
	}
}

func checkUse(s settings.Settings) error {
	orDocker := s.HowToSet("backend", settings.DefaultBackend)
	if s.Policy != nil {
		return s.Errorf("backend", "isolation cannot judge what an Apptainer instance mounts, so no command is run; use the backend %s", settings.DefaultBackend)
	}
	if flag := driver.RestrictingFlag(s); flag != "" {
		return s.Errorf("docker_extra_args", "the %s backend cannot apply %s, so no command is run; remove the flag (docker_network works here), or %s", name, flag, orDocker)
	}
	return nil
}

// Backend is the driver.Driver of one profile.
type Backend struct {
	*lifecycle.Backend
	host *host
}

// CheckUse implements lifecycle.Hosts.
func (*Backend) CheckUse(s settings.Settings) error { return checkUse(s) }

// Sleep implements sandbox.Sleeper. No file of an instance is in memory.
func (b *Backend) Sleep(ctx context.Context, s settings.Settings, box sandbox.Sandbox) (slept bool, err error) {
	err = b.Stop(ctx, s, box)
	return err == nil, err
}

// Chosen implements lifecycle.Hosts.
func (b *Backend) Chosen(settings.Settings) (lifecycle.Host, error) { return b.host, nil }

// Fits implements lifecycle.Hosts.
func (*Backend) Fits(_ lifecycle.Host, s settings.Settings) bool { return s.Backend == name }

// Used implements lifecycle.Hosts.
func (b *Backend) Used() []lifecycle.Host {
	if entries, _ := safefile.ReadDir(b.host.runDir("")); len(entries) == 0 {
		return nil
	}
	return []lifecycle.Host{b.host}
}

// Notices implements lifecycle.Hosts.
func (*Backend) Notices(s settings.Settings, box lifecycle.Box, withDefaults bool) []string {
	notices := driver.Unapplied(s, unappliedKeys, withDefaults)
	if _, named := splitVolumes(s); len(named) > 0 {
		notices = append(notices, "the "+name+" backend mounts only paths, so the sandbox runs without these of terminal.docker_volumes: "+strings.Join(named, ", "))
	}
	if box.Unlimited != "" {
		for _, notice := range driver.Unapplied(s, limitKeys, withDefaults) {
			notices = append(notices, notice+"; Apptainer needs "+limitsNeed+" ("+box.Unlimited+")")
		}
	}
	if reset := "`" + s.Command("sandbox reset") + "`"; box.State == sandbox.StateRunning {
		if box.Image != imageOf(s) {
			notices = append(notices, "the sandbox still runs "+box.Image+"; "+reset+" changes it to "+imageOf(s))
		}
		if box.Unlimited == "" && box.Limits != wantedLimits(s) {
			notices = append(notices, "the sandbox keeps its old limits until "+reset)
		}
	}
	return notices
}

// Status implements sandbox.Backend.
func (b *Backend) Status(ctx context.Context, s settings.Settings, task string) (sandbox.Status, error) {
	status, err := b.Describe(ctx, s, task)
	if status.State == sandbox.StateAbsent {
		status.Image = imageOf(s)
	}
	switch status.Workspace = taskDir(s, task) + settings.Workspace; {
	case s.MountCwd:
		status.Workspace = s.Cwd
	case !s.Persistent:
		status.Workspace = "a folder that goes with the sandbox"
	}
	for _, m := range volumesOf(s) {
		if m.target == settings.Workspace {
			status.Workspace = "the mount named in the settings"
		}
	}
	return status, err
}

func taskDir(s settings.Settings, task string) string {
	return filepath.Join(s.SandboxDir, name, naming.Clean(task))
}

// Ping implements sandbox.Backend.
func (b *Backend) Ping(ctx context.Context) error { return b.host.Reach(ctx) }

// Engine implements driver.Driver.
func (*Backend) Engine(settings.Settings) string { return name }

// RemoteWorkspaces implements driver.Driver.
func (*Backend) RemoteWorkspaces(settings.Settings) string { return "" }

// Diagnose implements driver.Driver.
func (b *Backend) Diagnose(ctx context.Context, s settings.Settings) (driver.Diagnosis, error) {
	version, err := b.host.run(ctx, queryTimeout, nil, "--version")
	if err != nil {
		return driver.Diagnosis{}, err
	}
	d, err := b.Survey(ctx, s, b.host)
	if err != nil {
		return d, err
	}
	d.Host, _ = findProgram() // It has just run.
	d.Platform = strings.Replace(strings.TrimSpace(version), " version", "", 1)
	_, mountErr := b.host.mountFlags(s, lifecycle.Box{})
	d.SettingsErr = errors.Join(checkImage(s), mountErr)
	boxes, err := b.host.List(ctx, false)
	for _, box := range boxes {
		if box.Unlimited != "" && d.Unsupported == nil {
			for _, l := range limitsOf(s) {
				d.Unsupported = append(d.Unsupported, driver.Limit{Key: l.key, Needs: limitsNeed, Common: true})
			}
		}
	}
	return d, err
}
