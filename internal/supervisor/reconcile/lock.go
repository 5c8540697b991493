package reconcile

import (
	"context"
	"fmt"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
)

// lockProfile waits for the lock of a profile, which need not exist. The caller must unlock it.
// With a context that has ended already, it succeeds only if the lock is free.
func (g *Gateways) lockProfile(ctx context.Context, name string) (*gateway, error) {
	var gw *gateway
	g.locked(func() {
		if gw = g.gateways[name]; gw == nil {
			gw = &gateway{profile: g.Volume.At(name), lock: make(chan struct{}, 1)}
			g.gateways[name] = gw
		}
		gw.users++
	})
	select {
	case gw.lock <- struct{}{}:
		return gw, nil
	default:
	}
	select {
	case gw.lock <- struct{}{}:
		return gw, nil
	case <-ctx.Done():
		g.dropUser(gw)
		return nil, ctx.Err()
	}
}

// tryLockProfile locks a profile without waiting, and returns nil if it is locked.
func (g *Gateways) tryLockProfile(name string) *gateway {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	gw, _ := g.lockProfile(ctx, name)
	return gw
}

func (g *Gateways) unlockProfile(gw *gateway) {
	<-gw.lock
	g.dropUser(gw)
}

// dropUser forgets a profile that is not registered, once nobody holds or awaits its lock.
func (g *Gateways) dropUser(gw *gateway) {
	g.locked(func() {
		if gw.users--; gw.users == 0 && gw.spec == nil {
			delete(g.gateways, gw.profile.Name)
		}
	})
}

// lockAllowed locks a profile, if this supervisor may operate on it.
func (g *Gateways) lockAllowed(ctx context.Context, name string) (*gateway, error) {
	if clean, err := profiles.CleanName(name); err != nil {
		return nil, err
	} else if clean != name {
		return nil, &profiles.UnknownError{Name: name, Near: []string{clean}}
	}
	if name == g.Unsupervised {
		return nil, fmt.Errorf("the gateway of %s is the container's command (--no-supervise); stop or restart the container instead", name)
	}
	gw, err := g.lockProfile(ctx, name)
	if err != nil {
		return nil, err
	}
	g.locked(func() {
		if err = g.standby; g.closing {
			err = services.ErrClosed
		}
	})
	if err != nil {
		g.unlockProfile(gw)
		return nil, err
	}
	return gw, nil
}

// lockExisting is lockAllowed for a profile that must exist. One that is new is registered first.
func (g *Gateways) lockExisting(ctx context.Context, name string) (*gateway, error) {
	gw, err := g.lockAllowed(ctx, name)
	if err != nil || g.registered(gw) {
		return gw, err
	}
	if err := g.disk.Do(func() error { return g.adopt(gw) }); err != nil {
		g.unlockProfile(gw)
		return nil, err
	}
	return gw, nil
}
