package doctor

import "hermes-supervisor/internal/sys/paths"

// wording holds the words of a fix that differ between a container and an install on a host.
type wording struct{ start, restart, output, check string }

func localWording() wording {
	if _, onHost := paths.FindInstall(); onHost {
		return wording{
			start:   "start hermes-supervisor (as a service: `systemctl start hermes-supervisor`)",
			restart: "restart hermes-supervisor", output: "`journalctl -u hermes-supervisor`", check: "`hermes-supervisor --check`",
		}
	}
	return wording{
		start:   "start the container, and run doctor in it with `docker exec`",
		restart: "restart the container", output: "`docker logs`", check: "`/init --check`",
	}
}
