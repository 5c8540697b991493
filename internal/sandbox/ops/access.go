package ops

import (
	"context"

	"hermes-supervisor/internal/sandbox"
)

// Access is what a caller of a sandbox server has, and what an operation or a route needs.
type Access int

// The levels. Each includes the one before it.
const (
	// NoAccess is what another profile's agent has. As a rule, it refuses everyone.
	NoAccess Access = iota
	// OwnProfile is for what concerns only the server's own profile. That profile's agent has it.
	OwnProfile
	// AllProfiles is for what shows or changes others. The operator and the default profile's agent have it.
	AllProfiles
)

// access has the rule of each operation.
var access = map[Op]Access{
	Exec:       OwnProfile,
	Jobs:       OwnProfile,
	Job:        OwnProfile,
	JobOutput:  OwnProfile,
	WaitJob:    OwnProfile,
	KillJob:    OwnProfile,
	WriteJob:   OwnProfile,
	JobScreen:  OwnProfile,
	AttachJob:  OwnProfile,
	Stat:       OwnProfile,
	ReadFile:   OwnProfile,
	WriteFile:  OwnProfile,
	Patch:      OwnProfile,
	Search:     OwnProfile,
	ListFolder: OwnProfile,
	Remove:     OwnProfile,
	ReadTar:    OwnProfile,
	WriteTar:   OwnProfile,
	Status:     OwnProfile,
	List:       OwnProfile,
	Usage:      OwnProfile,
	Reset:      OwnProfile,
	Reap:       OwnProfile,
	Health:     OwnProfile,

	Ports:       OwnProfile,
	ConnectPort: OwnProfile,
	Expose:      OwnProfile,
	Links:       OwnProfile,
	Unexpose:    OwnProfile,

	CreateCheckpoint:  OwnProfile,
	Checkpoints:       OwnProfile,
	DiffCheckpoint:    OwnProfile,
	RestoreCheckpoint: OwnProfile,
	DeleteCheckpoint:  OwnProfile,
	Fork:              OwnProfile,
}

type accessKey struct{}

// WithAccess restricts the requests of a context to what their caller may do.
func WithAccess(ctx context.Context, has Access) context.Context {
	return context.WithValue(ctx, accessKey{}, has)
}

// Permit returns why the caller may not do something that needs this access, or nil.
func (needed Access) Permit(ctx context.Context) error {
	switch has, restricted := ctx.Value(accessKey{}).(Access); {
	case needed == NoAccess:
		return sandbox.Errorf(sandbox.CodePermission, "this request has no access rule, so it is refused; please report it")
	case restricted && has < needed:
		return sandbox.Errorf(sandbox.CodePermission, "isolation is on, so an agent may see and control only its own profile's sandboxes")
	}
	return nil
}

// Permit returns why the caller may not make this call, or nil.
func (c Call) Permit(ctx context.Context) error {
	if _, known := table[c.Op]; !known {
		return c.unknown()
	}
	if (c.Op == List || c.Op == Usage) && c.All {
		return AllProfiles.Permit(ctx)
	}
	return access[c.Op].Permit(ctx)
}
