package doctor

import "hermes-supervisor/internal/sys/paths"

// place holds the words of a fix that differ between a container and an install on a host.
type place struct{ start, restart, output, check string }

func here() place {
	if _, onHost := paths.FindInstall(); onHost {
		return place{
			start:   "start hermes-supervisor (as a service: `systemctl start hermes-supervisor`)",
			restart: "restart hermes-supervisor", output: "`journalctl -u hermes-supervisor`", check: "`hermes-supervisor --check`",
		}
	}
	return place{
		start:   "start the container, and run doctor in it with `docker exec`",
		restart: "restart the container", output: "`docker logs`", check: "`/init --check`",
	}
}
