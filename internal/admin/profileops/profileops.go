// Package profileops creates, changes, moves and removes profiles, keeping the supervisor and the
// sandboxes in step with the folders. A profile appears and disappears by one rename.
package profileops

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
)

// Supervisor is what the operations need of PID 1. A *control.Client is one.
type Supervisor interface {
	Status(ctx context.Context) (control.Status, error)
	Service(ctx context.Context, name string) (control.Service, error)
	ScanProfiles(ctx context.Context) error
	PauseProfile(ctx context.Context, profile string, wait bool) error
	ResumeProfile(ctx context.Context, profile string) error
	HoldProfile(ctx context.Context, profile string) (release func(), err error)
}

// Ops operates on one volume's profiles. It also works while the supervisor is down.
type Ops struct {
	volume     profiles.Volume
	supervisor Supervisor
	warn       func(message string)
	// server is set by UseServers.
	server func(profiles.Profile) sandbox.Service
}

// New returns the operations on a volume. They pass warn whatever is worth saying but stops nothing.
func New(volume profiles.Volume, supervisor Supervisor, warn func(message string)) *Ops {
	return &Ops{volume: volume, supervisor: supervisor, warn: warn}
}

func (o *Ops) warnf(format string, args ...any) { o.warn(fmt.Sprintf(format, args...)) }

// ExistsError says that a name is taken.
type ExistsError struct{ Name string }

func (e *ExistsError) Error() string {
	return fmt.Sprintf("there is already a profile %q; choose another name, or delete it first with: hermes profile delete %s", e.Name, e.Name)
}

// vacancy returns the place for a new profile, if the name is allowed and free.
func (o *Ops) vacancy(typed string) (profiles.Profile, error) {
	name, err := profiles.CleanName(typed)
	if err != nil {
		return profiles.Profile{}, err
	}
	if reserved := []string{profiles.Default, "hermes", "root", "sudo", "test", "tmp"}; slices.Contains(reserved, name) {
		return profiles.Profile{}, fmt.Errorf("the name %q is reserved (all of these are: %s); choose another", name, strings.Join(reserved, ", "))
	}
	p := o.volume.At(name)
	return p, o.checkFree(p)
}

func (o *Ops) checkFree(p profiles.Profile) error {
	if _, err := os.Lstat(p.Home); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := o.volume.Get(p.Name); err != nil {
		return fmt.Errorf("%s is in the way, and is not a folder; move it, or choose another name", p.Home)
	}
	return &ExistsError{Name: p.Name}
}

// existing returns a profile that may be moved or removed.
func (o *Ops) existing(typed, done string) (profiles.Profile, error) {
	p, err := o.volume.Get(typed)
	if err == nil && p.Name == profiles.Default {
		err = fmt.Errorf("the profile default cannot be %s: its folder is the data volume itself", done)
	}
	return p, err
}

// begin opens every operation that changes the set of profiles.
func (o *Ops) begin(ctx context.Context) error {
	// The scan is a cheap question that a supervisor on standby refuses.
	if err := o.supervisor.ScanProfiles(ctx); err != nil && !errors.Is(err, control.ErrDown) {
		return err
	}
	o.sweep(ctx)
	return nil
}

// hold stops these profiles' gateways and keeps the supervisor away until release. Names are
// taken in order, so that two renames cannot wait for each other.
func (o *Ops) hold(ctx context.Context, names ...string) (release func(), err error) {
	var releases []func()
	release = func() {
		for _, release := range releases {
			release()
		}
		// The supervisor answers about a gateway once it has taken its profile back.
		for _, name := range names {
			_, _ = o.supervisor.Service(ctx, paths.GatewayService(name))
		}
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		// An interrupt must not hand the profile back while its folder is half moved.
		holdCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		granted := context.AfterFunc(ctx, cancel)
		next, err := o.supervisor.HoldProfile(holdCtx, name)
		granted()
		if err != nil {
			cancel()
			release()
			if errors.Is(err, control.ErrDown) {
				return func() {}, o.checkUnowned()
			}
			return nil, errors.Join(ctx.Err(), err)
		}
		releases = append(releases, next, cancel)
	}
	return release, nil
}

// checkUnowned keeps a container without a supervisor from moving a folder under another's gateway.
func (o *Ops) checkUnowned() error {
	holder, held, err := o.volume.Owner()
	if err != nil || !held {
		return err
	}
	return fmt.Errorf("%w, which may be running this profile; run the command in that container, with docker exec",
		&profiles.HeldError{Volume: o.volume, Holder: holder})
}

func (o *Ops) owner(p profiles.Profile) backend.Profile {
	return backend.Profile{Volume: string(o.volume), Name: p.Name, Home: p.Home}
}

func (o *Ops) removeSandboxes(ctx context.Context, p profiles.Profile, purge bool) error {
	if o.server != nil {
		return nil // See removeThroughServer.
	}
	if err := backend.RemoveProfile(ctx, o.owner(p), readable(p), driver.Removal{Purge: purge, Warn: o.warn}); err != nil {
		return fmt.Errorf("cannot remove the sandboxes of %s, so its folder stays where it is: %w", p.Name, err)
	}
	return nil
}

// readable returns the keys that can be read, so that a profile whose settings are broken can
// still be shown, moved and removed. They must not decide what is secret.
func readable(p profiles.Profile) settings.Settings {
	s, _ := settings.LoadPartly(p.Home) // Partial tells of the error.
	return s
}
