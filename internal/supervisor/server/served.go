package server

import (
	"context"
	"slices"
	"sync"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
)

// servedTimeout is how long an answer waits for the volume before it uses what was read last.
const servedTimeout = 500 * time.Millisecond

const servedReason = "the default profile's gateway serves this profile, so it needs none of its own"

// ServedByDefault reports whether a named profile's gateway has declined to run because the
// default profile's does its work. Newer versions of Hermes Agent exit 78 to say so.
func (s *Server) ServedByDefault(status services.Status) bool {
	if s.Volume == "" || status.State != services.Failed || status.LastExit == nil || status.LastExit.Code != exitcode.BadConfig {
		return false
	}
	profile, gateway := paths.GatewayProfile(status.Spec.Name)
	if !gateway {
		return false
	}
	shared, err := s.Loop.Status(paths.GatewayService(profiles.Default))
	return err == nil && shared.State == services.Running && slices.Contains(s.served.get(s.Volume), profile)
}

// servedProfiles reads the profiles that the default gateway says it serves. It has one read under
// way at most, so that a disk that hangs costs one thread, and one wait.
type servedProfiles struct {
	mu    sync.Mutex
	names []string
	// reading ends with the read that is under way, or with its timeout. It is nil when there is none.
	reading context.Context
}

func (c *servedProfiles) get(volume profiles.Volume) []string {
	c.mu.Lock()
	if c.reading == nil {
		ctx, done := context.WithTimeout(context.Background(), servedTimeout)
		c.reading = ctx
		go func() {
			defer done()
			names := volume.At(profiles.Default).ServedProfiles()
			c.mu.Lock()
			defer c.mu.Unlock()
			c.names, c.reading = names, nil
		}()
	}
	reading := c.reading
	c.mu.Unlock()

	<-reading.Done()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.names
}
