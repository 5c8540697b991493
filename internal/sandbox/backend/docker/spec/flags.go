package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/docker/cli/opts"

	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/text/suggest"
)

// flag is one `docker run` flag. It has a setter, or is a switch, or is refused with a reason.
type flag struct {
	set     setter
	toggle  func(bool)
	refused string
}

// flags is the table of docker_extra_args, bound to this spec.
func (sp *Spec) flags() map[string]flag {
	c, h := &sp.config, &sp.host
	table := map[string]flag{
		"init":             {toggle: func(on bool) { h.Init = &on }},
		"no-healthcheck":   {toggle: func(bool) {}}, // A sandbox never has one.
		"oom-kill-disable": {toggle: func(on bool) { h.OomKillDisable = &on }},
		"privileged":       {toggle: func(on bool) { h.Privileged = on }},
		"publish-all":      {toggle: func(on bool) { h.PublishAllPorts = on }},
		"read-only":        {toggle: func(on bool) { h.ReadonlyRootfs = on }},

		"detach":       {refused: "a sandbox always runs in the background"},
		"entrypoint":   {refused: "a sandbox runs its own program, to take commands"},
		"env-file":     {refused: "its values would show in `docker inspect`; put them in .env and name them in docker_forward_env"},
		"interactive":  {refused: "use `hermes sandbox exec -i`"},
		"name":         {refused: "a sandbox's name comes from its profile and task"},
		"restart":      {refused: "the next command starts a stopped sandbox"},
		"rm":           {refused: "set docker_persist_across_processes to false instead"},
		"tty":          {refused: "use `hermes sandbox shell`"},
		"volumes-from": {refused: "it could bring in a profile's home; name each mount in docker_volumes"},
	}
	for name, set := range map[string]setter{
		"add-host":           appendTo(&h.ExtraHosts, opts.ValidateExtraHost),
		"annotation":         putIn(&h.Annotations, opts.ValidateLabel),
		"blkio-weight":       integer(&h.BlkioWeight),
		"cap-add":            appendTo(&h.CapAdd, capability),
		"cap-drop":           appendTo(&h.CapDrop, capability),
		"cgroup-parent":      text(&h.CgroupParent),
		"cgroupns":           mode(&h.CgroupnsMode),
		"cpu-period":         integer(&h.CPUPeriod),
		"cpu-quota":          integer(&h.CPUQuota),
		"cpu-shares":         integer(&h.CPUShares),
		"cpus":               (*opts.NanoCPUs)(&h.NanoCPUs).Set,
		"cpuset-cpus":        text(&h.CpusetCpus),
		"cpuset-mems":        text(&h.CpusetMems),
		"device":             sp.addDevice,
		"device-cgroup-rule": appendTo(&h.DeviceCgroupRules, asIs),
		"device-read-bps":    appendTo(&h.BlkioDeviceReadBps, opts.ValidateThrottleBpsDevice),
		"device-read-iops":   appendTo(&h.BlkioDeviceReadIOps, opts.ValidateThrottleIOpsDevice),
		"device-write-bps":   appendTo(&h.BlkioDeviceWriteBps, opts.ValidateThrottleBpsDevice),
		"device-write-iops":  appendTo(&h.BlkioDeviceWriteIOps, opts.ValidateThrottleIOpsDevice),
		"dns":                appendTo(&h.DNS, opts.ValidateIPAddress),
		"dns-option":         appendTo(&h.DNSOptions, asIs),
		"dns-search":         appendTo(&h.DNSSearch, opts.ValidateDNSSearch),
		"domainname":         text(&c.Domainname),
		"env":                appendTo(&c.Env, variable),
		"expose":             sp.addExposed,
		"gpus":               sp.addGPUs,
		"group-add":          appendTo(&h.GroupAdd, asIs),
		"hostname":           text(&c.Hostname),
		"ip":                 sp.setAddress,
		"ip6":                sp.setAddress,
		"ipc":                mode(&h.IpcMode),
		"label":              putIn(&c.Labels, label),
		"link":               appendTo(&h.Links, opts.ValidateLink),
		"log-driver":         text(&h.LogConfig.Type),
		"log-opt":            putIn(&h.LogConfig.Config, pair),
		"memory":             (*opts.MemBytes)(&h.Memory).Set,
		"memory-reservation": (*opts.MemBytes)(&h.MemoryReservation).Set,
		"memory-swap":        (*opts.MemSwapBytes)(&h.MemorySwap).Set,
		"memory-swappiness":  optional(&h.MemorySwappiness, integer),
		"mount":              sp.addMount,
		"network":            sp.addNetwork,
		"network-alias":      appendTo(&sp.endpoint.Aliases, asIs),
		"oom-score-adj":      integer(&h.OomScoreAdj),
		"pid":                mode(&h.PidMode),
		"pids-limit":         optional(&h.PidsLimit, integer),
		"platform":           sp.setPlatform,
		"publish":            sp.addPublished,
		"pull":               sp.setPull,
		"runtime":            text(&h.Runtime),
		"security-opt":       appendTo(&h.SecurityOpt, sp.securityOption),
		"shm-size":           (*opts.MemBytes)(&h.ShmSize).Set,
		"stop-signal":        text(&c.StopSignal),
		"stop-timeout":       optional(&c.StopTimeout, integer),
		"storage-opt":        putIn(&h.StorageOpt, pair),
		"sysctl":             putIn(&h.Sysctls, opts.ValidateSysctl),
		"tmpfs":              sp.addTmpfsFlag,
		"ulimit":             sp.addUlimit,
		"user":               text(&c.User),
		"userns":             mode(&h.UsernsMode),
		"uts":                mode(&h.UTSMode),
		"volume":             sp.addVolume,
		"workdir":            sp.setWorkdir,
	} {
		table[name] = flag{set: set}
	}
	return table
}

// Flags lists the supported flags by their long names, without dashes.
func Flags() []string {
	table := new(Spec).flags()
	maps.DeleteFunc(table, func(_ string, f flag) bool { return f.refused != "" })
	return slices.Sorted(maps.Keys(table))
}

func (sp *Spec) applyFlags(args []string) error {
	if len(args) == 0 {
		return nil
	}
	table, roots := sp.flags(), sp.rootsPart("docker_extra_args", args)
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") || len(args[i]) < 2 {
			// Not quoted: a stray item is often the value of a variable.
			return fmt.Errorf("item %d is not a flag, nor the value of the one before it", i+1)
		}
		written, value, hasValue := splitFlag(args[i])
		name := policy.LongFlag(written)
		f, known := table[name]
		if f.set != nil && !hasValue && i+1 < len(args) && !strings.HasPrefix(args[i+1], "--") {
			i++
			value, hasValue = args[i], true
		}
		sp.flagNames = append(sp.flagNames, name)
		sp.byRoot = i < roots
		err := sp.admitFlag(name, value)
		switch {
		case !known:
			return fmt.Errorf("the flag %.60s is not supported%s", written, suggest.Hint(written, dashed(Flags())))
		case f.refused != "":
			return fmt.Errorf("the flag %s is not supported: %s", written, f.refused)
		case err != nil:
		case f.toggle != nil:
			err = applySwitch(f.toggle, value, hasValue)
		case !hasValue:
			err = errors.New("it needs a value")
		default:
			err = f.set(value)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", written, err)
		}
	}
	return nil
}

// splitFlag reads "--flag=value", "-fvalue" and, as people write it in one list item, "--flag value".
func splitFlag(arg string) (written, value string, hasValue bool) {
	end := strings.IndexAny(arg, "= \t")
	if arg[1] != '-' && end != 2 {
		return arg[:2], arg[2:], len(arg) > 2
	}
	if end < 0 {
		return arg, "", false
	}
	return arg[:end], strings.TrimSpace(arg[end+1:]), true
}

func dashed(names []string) []string {
	for i, name := range names {
		names[i] = "--" + name
	}
	return names
}
