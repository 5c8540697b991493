// Package lifecycle finds, makes, recovers and reaps sandboxes for the backends that have no engine to keep
// track of them. Such a backend supplies a Host, which does one step at a time.
package lifecycle

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/install"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
)

// StateExited is the state of a sandbox whose processes have gone, and which a command starts again.
const StateExited = "exited"

// Box is a sandbox, as its host keeps it on record in JSON.
type Box struct {
	sandbox.Sandbox
	// Process is set for a sandbox that ends with the process which made it.
	Process string `json:"process,omitempty"`
	// Shape is the Host's Shape of the settings that it was made under.
	Shape string `json:"shape"`
	// Persistent says that its files outlive it.
	Persistent bool `json:"persistent"`
	// Limits are those that it was started under, and Unlimited says why it did not get them.
	Limits    Limits `json:"limits,omitzero"`
	Unlimited string `json:"unlimited,omitempty"`
	// Stopped is when it exited, or a later time.
	Stopped time.Time `json:"-"`
}

// Limits are the limits that a host may apply. 0 is none.
type Limits struct {
	CPU      float64 `json:"cpu"`
	MemoryMB int64   `json:"memory_mb"`
	Pids     int64   `json:"pids"`
}

// Host is one machine's part in a profile's sandboxes. It is safe for concurrent use.
type Host interface {
	// Reach says cheaply whether the host answers.
	Reach(ctx context.Context) error
	// List returns the profile's sandboxes or, with all, any others that the host knows of too.
	List(ctx context.Context, all bool) ([]Box, error)
	// Shape changes with any setting for which a sandbox must be replaced.
	Shape(s settings.Settings) string
	// Start makes a sandbox, or starts one that has exited, and returns the record that it keeps.
	Start(ctx context.Context, s settings.Settings, box Box, report func(sandbox.Event)) (Box, error)
	// Attach runs `sandboxd attach` in a sandbox that List has found running, or that has just been started.
	// workspace is where its commands find that folder.
	Attach(ctx context.Context, s settings.Settings, box Box, reinstall bool) (stream io.ReadWriteCloser, workspace string, err error)
	// Stop ends a sandbox's processes, and saves its record, so that List finds it exited.
	Stop(ctx context.Context, box Box) error
	// Remove ends a sandbox, and leaves its persistent files.
	Remove(ctx context.Context, box Box) error
	// HasFiles reports whether a task has persistent files.
	HasFiles(ctx context.Context, s settings.Settings, task string) (bool, error)
	// Purge removes a task's files. With no task, it removes those of all that are not in the profile's folder.
	Purge(ctx context.Context, s settings.Settings, task string) error
}

// Hosts is a backend's part.
type Hosts interface {
	// CheckUse is the backend's driver.Kind.CheckUse.
	CheckUse(s settings.Settings) error
	// Chosen returns the host that the settings name.
	Chosen(s settings.Settings) (Host, error)
	// Used lists the hosts on which the profile has had a sandbox. Hosts can be compared.
	Used() []Host
	// Fits reports whether the settings still name a host, without asking it.
	Fits(host Host, s settings.Settings) bool
	// Notices names what a sandbox does not get. Unless withDefaults is set, it leaves out what nobody asked for.
	Notices(s settings.Settings, box Box, withDefaults bool) []string
}

// Backend is most of a driver.Driver.
type Backend struct {
	name    string
	profile driver.Profile
	hosts   Hosts
	idFile  install.File
	// process tells this Backend's unshared sandboxes from those of any other.
	process string

	mu    sync.Mutex
	alive *os.File // holds the lock that shows this process to be alive
	// unsharedOn lists the hosts on which this process has made unshared sandboxes.
	unsharedOn []Host
}

// New returns the named backend for a profile. It touches nothing.
func New(name string, profile driver.Profile, hosts Hosts) *Backend {
	return &Backend{name: name, profile: profile, hosts: hosts, idFile: install.Of(profile.Volume), process: naming.Hash(rand.Text())}
}

// Unused implements sandbox.Optional.
func (b *Backend) Unused() bool { return len(b.hosts.Used()) == 0 }

// onEachHost calls do for the chosen host, and for those that the profile has left. One of those may be gone
// for good, so its failures go to left, if that is set, and fail nothing.
func (b *Backend) onEachHost(s settings.Settings, left func(error), do func(Host) error) (err error) {
	var chosen Host
	if s.Backend == b.name {
		if chosen, err = b.hosts.Chosen(s); err == nil {
			err = do(chosen)
		}
		if err != nil {
			return err
		}
	}
	for _, host := range b.hosts.Used() {
		if host == chosen {
			continue
		}
		var err error
		if recalling, ok := host.(interface{ RecentFailure() error }); ok {
			err = recalling.RecentFailure()
		}
		if err == nil {
			err = do(host)
		}
		if err != nil && left != nil {
			left(err)
		}
	}
	return nil
}

// processFor is the Process of the sandboxes that these settings ask for.
func (b *Backend) processFor(s settings.Settings) string {
	if s.PersistAcrossProcesses {
		return ""
	}
	return b.process
}

// find returns the sandbox that these settings give a task. Its state may be absent.
func (b *Backend) find(ctx context.Context, host Host, s settings.Settings, task string) (Box, error) {
	boxes, err := host.List(ctx, false)
	if at := slices.IndexFunc(boxes, func(box Box) bool { return isOf(box, task) && box.Process == b.processFor(s) }); at >= 0 {
		return boxes[at], err
	}
	return Box{Sandbox: sandbox.Sandbox{Task: task, Profile: b.profile.Name, State: sandbox.StateAbsent}, Process: b.processFor(s)}, err
}

// isOf goes by the folder's name, which a task shares with one that is named after it.
func isOf(box Box, task string) bool { return naming.Clean(box.Task) == naming.Clean(task) }

// Describe is the part of Status that all hosts share.
func (b *Backend) Describe(ctx context.Context, s settings.Settings, task string) (sandbox.Status, error) {
	host, err := b.hosts.Chosen(s)
	if err != nil {
		return sandbox.Status{}, err
	}
	box, err := b.find(ctx, host, s, task)
	return sandbox.Status{
		Sandbox: box.Sandbox, Backend: b.name, ReplacePending: box.State != sandbox.StateAbsent && box.Shape != host.Shape(s),
		Notices: b.hosts.Notices(s, box, true), MissingEnv: s.MissingSkillEnv(),
	}, err
}

// List implements sandbox.Backend.
func (b *Backend) List(ctx context.Context, s settings.Settings, all bool) (list []sandbox.Sandbox, err error) {
	err = b.onEachHost(s, nil, func(host Host) error {
		boxes, err := host.List(ctx, all)
		for _, box := range boxes {
			list = append(list, box.Sandbox)
		}
		return err
	})
	slices.SortFunc(list, func(x, y sandbox.Sandbox) int {
		return cmp.Or(cmp.Compare(x.Profile, y.Profile), cmp.Compare(x.Task, y.Task), cmp.Compare(x.ContainerID, y.ContainerID))
	})
	// Two names may lead to one machine.
	return slices.CompactFunc(list, func(x, y sandbox.Sandbox) bool { return x.ContainerID == y.ContainerID }), err
}

// Survey is the part of Diagnose that all hosts share.
func (b *Backend) Survey(ctx context.Context, s settings.Settings, host Host) (d driver.Diagnosis, err error) {
	boxes, err := host.List(ctx, true)
	for _, box := range boxes {
		if box.Foreign {
			d.Foreign = append(d.Foreign, box.Sandbox)
		} else if d.Own = append(d.Own, box.Sandbox); box.Profile == b.profile.Name && b.isAbandoned(box, s, sandbox.ReapOptions{}) {
			d.Abandoned = append(d.Abandoned, box.Sandbox)
		}
	}
	return d, err
}

// Lock waits until no other process of the install holds the lock on this name in this profile.
func Lock(ctx context.Context, volume, profile, name string) (unlock func(), err error) {
	idFile := install.Of(volume)
	if _, err := idFile.ID(); err != nil {
		return nil, err
	}
	try, unlock := idFile.TaskLock(profile, name)
	for !try() {
		select {
		case <-ctx.Done():
			unlock()
			return nil, ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
	return unlock, nil
}

// lockTask asks the host first, so that one which does not answer is reported at once, however many are in line.
func (b *Backend) lockTask(ctx context.Context, host Host, task string) (unlock func(), err error) {
	if err := host.Reach(ctx); err != nil {
		return nil, err
	}
	return Lock(ctx, b.profile.Volume, b.profile.Name, task)
}
