package overlay

import (
	"fmt"
	"slices"

	"hermes-supervisor/internal/s6/folders"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
)

// replaceable is the one service of the configuration that gives way to the image's own.
const replaceable = "dashboard"

// claim takes the names of a set's services. If one is taken already, it takes none, and the
// set comes back empty but for the problems.
func (o *Overlay) claim(set folders.Set) folders.Set {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := make(map[string]string, len(o.Own))
	for _, spec := range o.Own {
		if spec.Name != replaceable || !o.Booting() {
			taken[spec.Name] = "a service of supervisor.yaml"
		}
	}
	before := len(set.Problems)
	for _, s := range set.Services {
		holder := taken[s.Name]
		if other, known := o.known[s.Name]; known {
			holder = other.Source
		} else if _, gateway := paths.GatewayProfile(s.Name); gateway && o.Gateways {
			holder = "a profile's gateway"
		}
		if taken[s.Name] = s.Source; holder != "" {
			text := fmt.Sprintf("the name %q belongs to %s; rename one of them", s.Name, holder)
			set.Problems = append(set.Problems, folders.Problem{Severity: folders.Fatal, Place: s.Source, Text: text})
		}
	}
	if len(set.Problems) > before {
		return folders.Set{Problems: set.Problems}
	}
	for _, s := range set.Services {
		o.known[s.Name] = s
	}
	return set
}

// Admit takes the services of the configuration, at boot and after an edit. It returns those
// that are to be registered, or says which name is a folder's.
func (o *Overlay) Admit(own []*services.Spec) ([]*services.Spec, error) {
	coming := o.active && o.Booting() && o.reader.HasLegacy(replaceable)
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, replaced := o.known[replaceable]; replaced || coming {
		own = slices.DeleteFunc(slices.Clone(own), func(spec *services.Spec) bool { return spec.Name == replaceable })
	}
	for _, spec := range own {
		if other, known := o.known[spec.Name]; known {
			return nil, fmt.Errorf("the name %q belongs to %s; rename one of them", spec.Name, other.Source)
		}
	}
	o.Own = own
	return own, nil
}

// Owns reports whether a service comes from a folder.
func (o *Overlay) Owns(name string) bool {
	_, known := o.service(name)
	return known
}

func (o *Overlay) service(name string) (folders.Service, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	s, known := o.known[name]
	return s, known
}
