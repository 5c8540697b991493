package profileops

import (
	"context"
	"errors"
	"fmt"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
)

// UseServers is for a caller with no engine, as the default profile's agent is under isolation. open returns a
// client of a profile's sandbox server.
func (o *Ops) UseServers(open func(profiles.Profile) sandbox.Service) { o.server = open }

// removeThroughServer comes before the hold, which stops the server.
func (o *Ops) removeThroughServer(ctx context.Context, p profiles.Profile, purge bool) error {
	if o.server == nil {
		return nil
	}
	service := o.server(p)
	defer service.Close()
	boxes, err := service.List(ctx, false)
	for _, box := range boxes {
		err = errors.Join(err, service.Reset(ctx, box.Task, purge))
	}
	if err != nil {
		return fmt.Errorf("cannot remove the sandboxes of %s, so its folder stays where it is: %w", p.Name, err)
	}
	return nil
}
