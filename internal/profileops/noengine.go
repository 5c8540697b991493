package profileops

import (
	"context"
	"io"

	"hermes-supervisor/internal/sandbox"
)

// noEngine is an Engine that cannot be reached.
type noEngine struct{}

func (noEngine) RemoveProfile(context.Context, bool) error {
	return sandbox.Errorf(sandbox.CodeNoEngine, "no Docker engine")
}
func (e noEngine) Reclaim(ctx context.Context, _ string) error { return e.RemoveProfile(ctx, false) }
func (e noEngine) ReadTar(ctx context.Context, _ string) (io.ReadCloser, error) {
	return nil, e.RemoveProfile(ctx, false)
}
