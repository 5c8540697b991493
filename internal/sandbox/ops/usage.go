package ops

import (
	"context"

	"hermes-supervisor/internal/sandbox"
)

// Usage is List with what each sandbox uses.
const Usage Op = "usage"

// Usage implements sandbox.Service.
func (h Handler) Usage(ctx context.Context, all bool) ([]sandbox.Sandbox, error) {
	a, err := h(ctx, Call{Op: Usage, All: all}, sandbox.Streams{})
	return a.Sandboxes, err
}

func serveUsage(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
	a.Sandboxes, err = s.Usage(ctx, c.All)
	return a, err
}
