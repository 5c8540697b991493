package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/go-units"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/docker/spec"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/diskspace"
)

var _ sandbox.Meter = (*Backend)(nil)

const (
	// A rate of CPU use is taken between two samples that are this far apart.
	minCPUWindow, maxCPUWindow = 300 * time.Millisecond, 5 * time.Second
)

// readings holds the last reading of each container, until it expires.
type readings[T any] struct {
	mu   sync.Mutex
	byID map[string]reading[T]
}

type reading[T any] struct {
	value   T
	expires time.Time
}

func (r *readings[T]) get(id string) (value T, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byID[id].value, time.Now().Before(r.byID[id].expires)
}

func (r *readings[T]) put(id string, value T, life time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byID == nil {
		r.byID = map[string]reading[T]{}
	}
	maps.DeleteFunc(r.byID, func(_ string, old reading[T]) bool { return time.Now().After(old.expires) })
	r.byID[id] = reading[T]{value, time.Now().Add(life)}
}

type cpuSample struct {
	used time.Duration
	at   time.Time
}

// Measure implements sandbox.Meter.
func (b *Backend) Measure(ctx context.Context, s settings.Settings, box sandbox.Sandbox, rate bool) (sandbox.Usage, error) {
	found, err := b.inspect(ctx, box.ContainerID)
	if err != nil {
		return sandbox.Usage{}, err
	}
	folders := b.folderCounts.start(ctx, found.ID, func(ctx context.Context) diskCount { return b.countFolders(ctx, s, box) })
	layer := b.layerCounts.start(ctx, found.ID, func(ctx context.Context) diskCount { return b.countLayer(ctx, found.ID) })
	usage := limitsOf(found.HostConfig)
	if found.State.Running {
		err = b.measureRunning(ctx, found.ID, rate, &usage)
	}
	for _, count := range []diskCount{folders(), layer()} {
		usage.Disk, usage.DiskPartial = usage.Disk+count.bytes, usage.DiskPartial || count.partial
	}
	return usage, err
}

func limitsOf(host *container.HostConfig) sandbox.Usage {
	usage := sandbox.Usage{CPULimit: float64(host.NanoCPUs) / 1e9, MemoryLimit: host.Memory}
	if host.CPUQuota > 0 {
		const defaultPeriod = 100_000
		usage.CPULimit = float64(host.CPUQuota) / float64(cmp.Or(host.CPUPeriod, defaultPeriod))
	}
	if host.PidsLimit != nil {
		usage.ProcessLimit = max(*host.PidsLimit, 0)
	}
	if size, err := units.RAMInBytes(host.StorageOpt["size"]); err == nil {
		usage.DiskLimit = size
	}
	return usage
}

func (b *Backend) stats(ctx context.Context, id string) (container.StatsResponse, error) {
	return call(ctx, b.engine, changeTimeout, func(ctx context.Context, api *client.Client) (stats container.StatsResponse, err error) {
		reply, err := api.ContainerStatsOneShot(ctx, id)
		if err != nil {
			return stats, err
		}
		defer reply.Body.Close()
		err = json.NewDecoder(reply.Body).Decode(&stats)
		return stats, err
	})
}

func (b *Backend) measureRunning(ctx context.Context, id string, rate bool, usage *sandbox.Usage) error {
	before, known := b.cpuSamples.get(id)
	stats, err := b.stats(ctx, id)
	if err == nil && rate && (!known || stats.Read.Sub(before.at) < minCPUWindow) {
		before = cpuOf(stats)
		time.Sleep(minCPUWindow)
		stats, err = b.stats(ctx, id)
	}
	if err != nil {
		return err
	}
	now := cpuOf(stats)
	b.cpuSamples.put(id, now, maxCPUWindow)
	if window := now.at.Sub(before.at); rate && window > 0 {
		usage.CPU = max(now.used-before.used, 0).Seconds() / window.Seconds()
	}
	usage.CPUSeconds, usage.Memory, usage.Processes = now.used.Seconds(), memoryInUse(stats.MemoryStats), int64(stats.PidsStats.Current)
	return nil
}

func cpuOf(stats container.StatsResponse) cpuSample {
	return cpuSample{used: time.Duration(stats.CPUStats.CPUUsage.TotalUsage), at: stats.Read}
}

// memoryInUse leaves out the cache that the kernel would drop first, under its name in cgroup v1 or v2.
func memoryInUse(use container.MemoryStats) int64 {
	return int64(use.Usage - min(cmp.Or(use.Stats["total_inactive_file"], use.Stats["inactive_file"]), use.Usage))
}

// countFolders counts a task's workspace and home. Another profile's, and volumes on a remote engine, are out of reach.
func (b *Backend) countFolders(ctx context.Context, s settings.Settings, box sandbox.Sandbox) (count diskCount) {
	if p, err := b.locate(ctx); err != nil || p.paths.Remote || box.Profile != b.opts.Profile {
		return diskCount{partial: true}
	}
	count.bytes, count.partial = diskspace.Used(ctx, spec.TaskFolder(s, box.Task))
	return count
}

// countLayer asks what a container has written outside its mounts. Some storage drivers read the whole image to tell.
func (b *Backend) countLayer(ctx context.Context, id string) diskCount {
	found, err := call(ctx, b.engine, inspectTimeout, func(ctx context.Context, api *client.Client) (container.InspectResponse, error) {
		found, _, err := api.ContainerInspectWithRaw(ctx, id, true)
		return found, err
	})
	if err != nil || found.ContainerJSONBase == nil || found.SizeRw == nil || *found.SizeRw < 0 {
		return diskCount{partial: true}
	}
	return diskCount{bytes: *found.SizeRw}
}
