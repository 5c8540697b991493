package cli

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/remote"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/paths"
)

// sandbox returns the profile's sandboxes, which must be closed.
func (s *session) sandbox(_ context.Context) (sandbox.Service, error) {
	volume, err := s.volume()
	if err != nil {
		return nil, err
	}
	profile, err := s.profile()
	if err != nil {
		return nil, err
	}
	return sandboxesOf(volume, profile), nil
}

// sandboxesOf returns a client of the profile's sandbox server. It does the work in this process
// only when there is no server and none can be started.
func sandboxesOf(volume profiles.Volume, profile profiles.Profile) *remote.Client {
	runDir := paths.FindRunDir()
	// The supervisor knows of a pause whose record the disk has refused.
	var paused atomic.Bool
	return remote.NewClient(remote.Options{
		Socket: runDir.GatewaySocket(profile.Name),
		Start: func(ctx context.Context) (remote.Server, error) {
			server, err := control.NewClient(runDir.ControlSocket()).NeedSandboxServer(ctx, profile.Name)
			paused.Store(server.ProfilePaused)
			if _, confined := confine.Self(); confined && server.ProfilePaused {
				return remote.Server{}, sandbox.ErrPaused(profile.Name)
			} else if confined && !server.Expected && (err == nil || errors.Is(err, control.ErrDown)) {
				return remote.Server{}, errors.New("isolation is on, so an agent reaches sandboxes only through their server, " +
					"and profile " + profile.Name + " has none now; start its gateway in a running container")
			} else if errors.Is(err, control.ErrDown) {
				return remote.Server{}, nil
			}
			stopTimeout := time.Duration(server.StopSeconds * float64(time.Second))
			return remote.Server{Expected: server.Expected, StopTimeout: stopTimeout, Service: server.Service, Reason: server.Reason}, err
		},
		Open: func() sandbox.Service {
			return backend.Open(sandboxOwner(volume, profile), backend.Options{
				Audit:  openAudit(volume, profile, os.Stderr),
				Paused: func() bool { return paused.Load() || volume.Paused(profile.Name) },
			})
		},
	})
}

func sandboxOwner(volume profiles.Volume, profile profiles.Profile) backend.Profile {
	return backend.Profile{Volume: string(volume), Name: profile.Name, Home: profile.Home}
}

// serverStats asks whatever serves the profile's socket. Without an answer all is zero.
func serverStats(ctx context.Context, p profiles.Profile) httpapi.Stats {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	stats, _ := httpapi.FetchStats(ctx, paths.FindRunDir().GatewaySocket(p.Name))
	return stats
}
