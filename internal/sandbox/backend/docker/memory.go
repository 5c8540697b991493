package docker

import (
	"context"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"
)

// memoryHeadroom is room for the command that follows a lowered limit, and for growth since the reading.
const memoryHeadroom = 16 * units.MiB

// lowersMemory reports whether an update tightens the memory limit. A limit of 0 is none.
func lowersMemory(have, want int64) bool { return want > 0 && (have == 0 || want < have) }

// fitsMemory reports whether a limit leaves room for all that the kernel cannot drop, which includes tmpfs.
func fitsMemory(use container.MemoryStats, limit int64) bool {
	cached := use.Stats["active_file"] + use.Stats["inactive_file"]
	return use.Usage > 0 && use.Usage-min(cached, use.Usage)+memoryHeadroom <= uint64(limit)
}

// hasRoomUnder says whether a container can take a lower limit. Cgroup v1 refuses one that is below
// what is in use, but v2 kills processes to meet it. Without a reading the answer is no.
func (b *Backend) hasRoomUnder(ctx context.Context, id string, limit int64) (bool, error) {
	stats, err := b.stats(ctx, id)
	if unanswered(err) {
		return false, err
	}
	return err == nil && fitsMemory(stats.MemoryStats, limit), nil
}
