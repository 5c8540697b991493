package spec

import (
	"fmt"
	"strings"

	"github.com/docker/docker/api/types/container"
)

// Abilities says which limits an engine can apply.
type Abilities struct {
	CPUs                          int
	CPU, Memory, Swap, Pids, Disk bool
}

// Lacking names the settings that ask for a limit which the engine cannot apply.
func (sp *Spec) Lacking(engine Abilities) []string {
	var keys []string
	for _, limit := range []struct {
		key          string
		asked, works bool
	}{
		{"container_cpu", sp.host.NanoCPUs > 0, engine.CPU},
		{"container_memory", sp.host.Memory > 0, engine.Memory},
		{"container_pids", pids(sp.host.Resources) > 0, engine.Pids},
		{"container_disk", sp.diskMB > 0 && sp.host.StorageOpt["size"] == "", engine.Disk},
	} {
		if limit.asked && !limit.works {
			keys = append(keys, limit.key)
		}
	}
	return keys
}

// LackingNotice words what Lacking found as one line, or none.
func LackingNotice(keys []string) []string {
	if len(keys) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("this Docker engine cannot apply terminal.%s, so the sandbox has no such limit (a value of 0 hides this notice)",
		strings.Join(keys, ", terminal."))}
}

func (sp *Spec) limit(host *container.HostConfig, engine Abilities) {
	host.Resources = sp.resources(engine)
	if sp.diskMB > 0 && engine.Disk && host.StorageOpt["size"] == "" {
		host.StorageOpt = with(host.StorageOpt, "size", fmt.Sprintf("%dm", sp.diskMB))
	}
}

func (sp *Spec) resources(engine Abilities) container.Resources {
	r := sp.host.Resources
	r.NanoCPUs = min(r.NanoCPUs, int64(engine.CPUs)*1e9)
	if !engine.CPU || r.CPUQuota != 0 || r.CPUPeriod != 0 {
		r.NanoCPUs = 0
	}
	switch {
	case !engine.Memory || r.Memory == 0:
		r.Memory, r.MemorySwap = 0, 0
	case !engine.Swap:
		r.MemorySwap = -1
	case r.MemorySwap == 0:
		r.MemorySwap = 2 * r.Memory // What `docker run --memory` gives. An update has to state it.
	}
	if !engine.Pids || pids(r) == 0 {
		r.PidsLimit = nil
	}
	return r
}

func pids(r container.Resources) int64 {
	if r.PidsLimit == nil {
		return 0
	}
	return max(*r.PidsLimit, 0)
}

// Update changes one limit of a running container.
type Update struct {
	Key string
	// Resources is nil when only a new container can have the limit.
	Resources *container.Resources
}

// Updates lists how a container's limits differ from the spec's. They are separate, so that one
// which the engine refuses does not hold back the others.
func (sp *Spec) Updates(have container.Resources, engine Abilities) []Update {
	want := sp.resources(engine)
	var updates []Update
	// In an update 0 means "as it is", so all of the CPUs stands for no limit.
	cpus := func(nano int64) int64 {
		if nano == 0 {
			return int64(engine.CPUs) * 1e9
		}
		return nano
	}
	if cpus(want.NanoCPUs) != cpus(have.NanoCPUs) && engine.CPU && want.CPUQuota == 0 && want.CPUPeriod == 0 {
		updates = append(updates, Update{"container_cpu", sp.engine.cpuUpdate(cpus(want.NanoCPUs))})
	}
	if want.Memory != have.Memory && want.Memory == 0 {
		updates = append(updates, Update{Key: "container_memory"})
	} else if want.Memory != have.Memory {
		updates = append(updates, Update{"container_memory", &container.Resources{Memory: want.Memory, MemorySwap: want.MemorySwap}})
	}
	if engine.Pids && pids(want) != pids(have) {
		limit := want.PidsLimit
		if limit == nil {
			limit = new(int64(-1))
		}
		updates = append(updates, Update{"container_pids", &container.Resources{PidsLimit: limit}})
	}
	return updates
}
