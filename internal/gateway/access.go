package gateway

import (
	"context"
	"net"
	"os"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/ops"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/peercred"
)

// identify asks the kernel who has connected to the socket, and notes what they may do.
func (s *server) identify(ctx context.Context, conn net.Conn) context.Context {
	peer, err := peercred.Of(conn)
	if err != nil {
		return ops.WithAccess(ctx, ops.NoAccess)
	}
	has := ops.NoAccess
	agent, isAgent := confine.ProfileOf(s.RunDir, int(peer.Gid))
	if isAgent {
		ctx = audit.AsAgent(ctx)
	}
	switch {
	case agent == profiles.Default:
		has = ops.AllProfiles
	case agent == s.Profile.Name:
		has = ops.OwnProfile
	case isAgent:
	// The socket's mode keeps other users out, but an agent can change that.
	case peer.Uid == 0 || int(peer.Uid) == os.Geteuid() || !confine.On(s.RunDir):
		has = ops.AllProfiles
	}
	return ops.WithAccess(ctx, has)
}
