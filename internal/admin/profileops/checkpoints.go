package profileops

import (
	"context"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/backend"
)

// movePackages lets the images of a profile's checkpoints follow its folder, which is now home. In the trash they
// go by the name of its entry there. With no new name they are removed.
func (o *Ops) movePackages(ctx context.Context, oldName, home, newName string) {
	if err := backend.MovePackages(ctx, o.owner(profiles.Profile{Name: oldName, Home: home}), newName); err != nil {
		o.warnf("the images of the checkpoints of %s may stay behind on the engine (docker images --filter label=hermes-checkpoint lists them): %v", oldName, err)
	}
}
