package overlay

import (
	"hermes-supervisor/internal/s6/folders"
	"hermes-supervisor/internal/services"
)

// registerFolders is register for folders that say themselves whether they start.
func (o *Overlay) registerFolders(set folders.Set, place string) {
	var up, down folders.Set
	for _, s := range set.Services {
		if s.Enabled {
			up.Services = append(up.Services, s)
		} else {
			down.Services = append(down.Services, s)
		}
	}
	// A logger works in the copy of its service's folder, which may be among those that are down.
	o.register(down, "its folder has a down file")
	o.register(up, "its folder is in "+place)
}

// register makes the working folders of a set, and hands its services to the state machine.
func (o *Overlay) register(set folders.Set, reason string) {
	for _, s := range set.Services {
		if err := copyWorkFolder(s); err != nil {
			o.Log.Error().Str("service", s.Name).Err(err).Msg("cannot copy " + s.Source)
		}
	}
	o.loop.Post(services.Apply{Specs: set.Specs(), Reason: reason})
}
