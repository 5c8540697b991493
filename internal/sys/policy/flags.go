package policy

import (
	"fmt"
	"slices"
	"strings"

	"hermes-supervisor/internal/text/suggest"
)

// Flags lists, by their long names, the flags that docker_extra_args supports.
func Flags() []string {
	return strings.Fields(`add-host annotation blkio-weight cap-add cap-drop cgroup-parent cgroupns cpu-period cpu-quota cpu-shares cpus
		cpuset-cpus cpuset-mems device device-cgroup-rule device-read-bps device-read-iops device-write-bps device-write-iops dns dns-option
		dns-search domainname env expose gpus group-add hostname init ip ip6 ipc label link log-driver log-opt memory memory-reservation
		memory-swap memory-swappiness mount network network-alias no-healthcheck oom-kill-disable oom-score-adj pid pids-limit platform
		privileged publish publish-all pull read-only runtime security-opt shm-size stop-signal stop-timeout storage-opt sysctl tmpfs ulimit
		user userns uts volume workdir`)
}

// LongFlag gives the long name, without dashes, for any spelling of a flag.
func LongFlag(written string) string {
	other := map[string]string{
		"-c": "cpu-shares", "-d": "detach", "-e": "env", "-h": "hostname", "-i": "interactive", "-l": "label", "-m": "memory",
		"-P": "publish-all", "-p": "publish", "-t": "tty", "-u": "user", "-v": "volume", "-w": "workdir",
		"--net": "network", "--net-alias": "network-alias", "--dns-opt": "dns-option",
	}
	if name, ok := other[written]; ok {
		return name
	}
	return strings.TrimPrefix(written, "--")
}

// ParseFlag reads an entry of `flags`, and returns its long name.
func ParseFlag(written string) (string, error) {
	if strings.ContainsAny(written, "= \t") {
		return "", fmt.Errorf("%q has a value; name the flag alone, or pin docker_extra_args under profiles to fix its value", written)
	}
	name := strings.ToLower(LongFlag(written))
	if !slices.Contains(Flags(), name) {
		return "", fmt.Errorf("%q is not a flag that docker_extra_args supports%s", written, suggest.Hint(name, Flags()))
	}
	return name, nil
}
