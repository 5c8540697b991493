package diskspace

import (
	"context"

	"hermes-supervisor/internal/sys/diskspace/blocks"
	"hermes-supervisor/internal/sys/safefile"
)

// Used returns the disk space that a folder takes, with each file counted once and no link followed. partial is
// set when something could not be read, or ctx ended first. A missing folder takes none.
func Used(ctx context.Context, dir string) (bytes int64, partial bool) {
	return blocks.Count(ctx, safefile.OpenRoot, dir)
}
