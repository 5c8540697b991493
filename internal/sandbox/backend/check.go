package backend

import (
	"errors"
	"fmt"
	"strings"

	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/policy"
)

// CheckSettings reads the settings of the profile at home, and finds the mistakes that show without an engine.
// If only the isolation policy objects, the error is a policy.RefusalError.
func CheckSettings(home string) error {
	s, err := settings.Load(home)
	if err == nil {
		err = CheckValues(s)
	}
	if err == nil {
		return nil
	}
	if unbound, mistake := settings.LoadUnder(nil, home); mistake == nil && CheckValues(unbound) == nil {
		return policy.RefusalError{Err: err}
	}
	return err
}

// CheckValues finds the mistakes in the chosen backend's keys that show without an engine.
func CheckValues(s settings.Settings) error {
	if kind, _ := Find(s.Backend); kind.CheckValues != nil {
		return kind.CheckValues(s)
	}
	return nil
}

// CheckAllValues is CheckValues for the keys of every backend, chosen or not.
func CheckAllValues(s settings.Settings) (err error) {
	for _, kind := range Kinds() {
		if kind.CheckValues != nil {
			err = errors.Join(err, kind.CheckValues(s))
		}
	}
	return err
}

// CheckUse says why commands cannot run on the chosen backend, and the fix. It is apart from
// CheckSettings so that a gateway can stay up and report it.
func CheckUse(s settings.Settings) error {
	kind, found := Find(s.Backend)
	switch {
	case !found:
		return s.Errorf("backend", "%q is not supported (there are %s); %s", s.Backend, listNames("and"), s.HowToSet("backend", settings.DefaultBackend))
	case s.Egress.On() && !kind.FiltersEgress:
		return s.Errorf(s.Egress.Key(), "the backend %q cannot enforce egress rules, so no command is run; %s, or remove the key",
			s.Backend, s.HowToSet("backend", settings.DefaultBackend))
	case kind.CheckUse != nil:
		return kind.CheckUse(s)
	}
	return nil
}

// CheckName refuses a name that no backend has.
func CheckName(name string) error {
	if _, found := Find(name); !found {
		return fmt.Errorf("terminal.backend: %.80q is not supported; it must be %s", name, listNames("or"))
	}
	return nil
}

func listNames(conjunction string) string {
	var names []string
	for _, kind := range Kinds() {
		names = append(names, kind.Name)
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " " + conjunction + " " + names[last]
}

// CheckPath refuses a path on this side that leads through a link which a sandbox may have made.
func CheckPath(profile Profile, path string) error {
	s, err := settings.Load(profile.Home)
	if err != nil {
		return err
	}
	volume, _, err := hostpath.Resolve(profile.Volume)
	if err == nil {
		_, _, err = hostpath.Guarded(volume, s.SandboxDir)(path)
	}
	return err
}
