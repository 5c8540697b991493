// Package ssh is the backend whose sandboxes are folders and a sandboxd in an account on another machine.
// The account is the only boundary.
package ssh

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/lifecycle"
	"hermes-supervisor/internal/sandbox/backend/sshclient"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/sys/safefile"
)

const (
	name = settings.SSHBackend
	// recordName is the file in the profile's sandboxes/ that lists the machines on which it has made a sandbox.
	recordName    = name + "/machines"
	unappliedKeys = `container_cpu container_disk container_memory container_pids credential_files docker_extra_args docker_image
		docker_mount_cwd_to_workspace docker_shm_size docker_snap_compat docker_volumes sandbox_dir`
)

// Kind is this backend's entry in the registry.
func Kind() driver.Kind {
	return driver.Kind{
		Name: name, CheckValues: checkValues, CheckUse: checkUse, RunState: recordName, RemoveCommand: "rm -r", RemovesByName: true,
		New: func(p driver.Profile, sandboxd string) driver.Driver {
			b := &Backend{profile: p, programs: newPrograms(sandboxd)}
			b.Backend = lifecycle.New(name, p, b)
			return b
		},
	}
}

// checkValues lets the machine be named last.
func checkValues(s settings.Settings) error {
	if s.Backend != name {
		return nil
	}
	if s.SSH.Host == "" {
		s.SSH.Host = "user@unnamed"
	}
	_, err := sshclient.FromSettings(s)
	return err
}

// checkUse refuses the settings that protect, none of which an account can be given.
func checkUse(s settings.Settings) error {
	target, err := sshclient.FromSettings(s)
	switch flag, orDocker := driver.RestrictingFlag(s), s.HowToSet("backend", settings.DefaultBackend); {
	case !s.Network:
		return s.Errorf("docker_network", "the ssh backend cannot cut a sandbox off from the network, so no command is run; "+
			"remove the key, or %s and set DOCKER_HOST=ssh://USER@HOST", orDocker)
	case flag != "":
		return s.Errorf("docker_extra_args", "the ssh backend cannot apply %s, so no command is run; remove the flag, or %s", flag, orDocker)
	case s.RunAsHostUser && target.User == "root":
		return s.Errorf("docker_run_as_host_user", "commands would run as root on %s, so none is run; name another account in terminal.ssh_user, or remove the key", target.Host)
	}
	return err
}

// Backend is the driver.Driver of one profile.
type Backend struct {
	*lifecycle.Backend
	profile  driver.Profile
	programs programs

	mu       sync.Mutex
	machines map[sshclient.Target]*machine
}

func (b *Backend) machine(target sshclient.Target, isolated bool) *machine {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.machines == nil {
		b.machines = map[sshclient.Target]*machine{}
	}
	if b.machines[target] == nil {
		config := sshclient.Config{Target: target, Volume: b.profile.Volume, Home: b.profile.Home, Isolated: isolated}
		b.machines[target] = &machine{backend: b, client: sshclient.New(config)}
	}
	return b.machines[target]
}

func (b *Backend) chosen(s settings.Settings) (*machine, error) {
	target, err := sshclient.FromSettings(s)
	if err != nil {
		return nil, err
	}
	return b.machine(target, s.Policy != nil), nil
}

// CheckUse implements lifecycle.Hosts.
func (*Backend) CheckUse(s settings.Settings) error { return checkUse(s) }

// Chosen implements lifecycle.Hosts.
func (b *Backend) Chosen(s settings.Settings) (lifecycle.Host, error) {
	m, err := b.chosen(s)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Fits implements lifecycle.Hosts.
func (b *Backend) Fits(host lifecycle.Host, s settings.Settings) bool {
	chosen, _ := b.Chosen(s) // It is nil after an error.
	return s.Backend == name && host == chosen
}

func (b *Backend) recordFile() string { return filepath.Join(b.profile.Home, "sandboxes", recordName) }

func (b *Backend) recorded() (targets []sshclient.Target) {
	text, _ := safefile.ReadText(b.recordFile()) // It appears with the first sandbox.
	for line := range bytes.Lines(text) {
		var target sshclient.Target
		if json.Unmarshal(line, &target) == nil && target.Host != "" {
			// An account's later line has its later key.
			targets = append(slices.DeleteFunc(targets, func(other sshclient.Target) bool { return other.String() == target.String() }), target)
		}
	}
	return targets
}

func (b *Backend) record(target sshclient.Target) error {
	if slices.Contains(b.recorded(), target) {
		return nil
	}
	// The home of a profile that has just been deleted must not come back.
	if _, err := safefile.Stat(b.profile.Home); err != nil {
		return err
	}
	if err := safefile.MkdirAll(filepath.Dir(b.recordFile()), 0o700); err != nil {
		return err
	}
	file, err := safefile.Open(b.recordFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(target), file.Close())
}

// Used implements lifecycle.Hosts. An isolated agent can write the record, so it then counts only for the
// machine that root has pinned.
func (b *Backend) Used() (hosts []lifecycle.Host) {
	targets := b.recorded()
	if len(targets) == 0 {
		return nil
	}
	s, _ := settings.LoadPartly(b.profile.Home) // The pins hold in spite of an error.
	named, _ := sshclient.FromSettings(s)
	p, err := policy.InForce()
	isolated := p != nil || err != nil
	mayChoose := func(key string) bool { return !s.IsPinned(key) && s.Source(key) != settings.SourceDefault }
	for _, target := range targets {
		isNamed := target.String() == named.String()
		if isNamed {
			target = named
		}
		if !isolated || isNamed && !slices.ContainsFunc([]string{"ssh_host", "ssh_user", "ssh_port"}, mayChoose) {
			hosts = append(hosts, b.machine(target, isolated))
		}
	}
	return hosts
}

// Notices implements lifecycle.Hosts.
func (*Backend) Notices(s settings.Settings, _ lifecycle.Box, withDefaults bool) []string {
	return driver.Unapplied(s, unappliedKeys, withDefaults)
}

// Status implements sandbox.Backend.
func (b *Backend) Status(ctx context.Context, s settings.Settings, task string) (sandbox.Status, error) {
	m, err := b.chosen(s)
	if err != nil {
		return sandbox.Status{}, err
	}
	status, err := b.Describe(ctx, s, task)
	if err != nil {
		return status, err
	}
	status.Notices = append(status.Notices, "commands can do all that the account "+m.client.String()+" can: it is the only boundary")
	if status.Workspace = "a folder on " + m.client.String() + " that goes with the sandbox"; s.Persistent {
		status.Workspace = m.client.String() + ":" + m.known().taskDir(b.profile.Name, task) + settings.Workspace
	}
	return status, nil
}

// Ping implements sandbox.Backend. A gateway calls it every few seconds, which costs one packet each way.
func (b *Backend) Ping(ctx context.Context) error {
	s, err := settings.Load(b.profile.Home)
	if err != nil {
		return err
	}
	m, err := b.chosen(s)
	if err == nil {
		err = m.client.Recall(0)
	}
	if err != nil {
		return err
	}
	return m.Reach(ctx)
}

// Engine implements driver.Driver. Each profile may have a key of its own, and so gets its own answer.
func (b *Backend) Engine(s settings.Settings) string {
	target, _ := sshclient.FromSettings(s) // Diagnose reports it.
	key := sshclient.Config{Target: target, Volume: b.profile.Volume, Home: b.profile.Home}.KeyFiles()
	at := slices.IndexFunc(key, func(file string) bool { _, err := safefile.Stat(file); return err == nil })
	return target.String() + " " + key[max(at, 0)]
}

// RemoteWorkspaces implements driver.Driver.
func (*Backend) RemoteWorkspaces(s settings.Settings) string {
	if !s.Persistent {
		return ""
	}
	return "in ~/" + topFolder + " on the machine at terminal.ssh_host"
}

// Diagnose implements driver.Driver.
func (b *Backend) Diagnose(ctx context.Context, s settings.Settings) (driver.Diagnosis, error) {
	m, err := b.chosen(s)
	if err != nil {
		return driver.Diagnosis{}, err
	}
	d, err := b.Survey(ctx, s, m)
	if err != nil {
		return d, err
	}
	facts := m.known()
	if _, err := b.programs.path(facts.system); err != nil {
		return d, err
	}
	d.Host, d.Platform = m.client.String(), "SSH to "+facts.system
	if m.client.User == "root" {
		d.Advice = []driver.Advice{{Problem: "commands run as root on " + m.client.Host + ", with no sandbox around them", Fix: "make an account for them, and name it in terminal.ssh_user"}}
	}
	return d, nil
}

// Close implements sandbox.Backend.
func (b *Backend) Close(ctx context.Context) error {
	err := b.Backend.Close(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range b.machines {
		m.client.Close()
	}
	return err
}
