package config

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"hermes-supervisor/internal/config/verbs"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/paths"
)

const (
	serverNotifyFD     = 3
	serverReadyTimeout = 30 * time.Second
)

// builtInGateway reports whether each profile's gateway is ours, and so serves its sandboxes.
func (c *Config) builtInGateway() bool {
	if c.gateway == nil || len(c.gateway.Process.Command) == 0 {
		return false
	}
	command := c.gateway.Process.Command
	name := filepath.Base(command[0])
	ours := name == "hermesctl" || name == "hermes" && c.App == ""
	if target, err := filepath.EvalSymlinks(command[0]); ours && name != command[0] {
		// The agent's own program is called hermes too.
		ours = err == nil && slices.Contains([]string{"shim", "hermesctl"}, filepath.Base(target))
	}
	words := append(verbs.Words(command[1:]), "", "")
	return ours && words[0] == "gateway" && words[1] == "run"
}

// haveHermesctl is false in an image that has only /init, where no sandbox server could start.
func haveHermesctl() bool {
	self, _ := os.Executable() // Without it only PATH counts.
	_, onPath := exec.LookPath("hermesctl")
	_, beside := os.Stat(filepath.Join(filepath.Dir(self), "hermesctl"))
	return onPath == nil || beside == nil
}

// SandboxServer returns the service that serves a profile's sandboxes beside a gateway that is
// another program, or false where there is no need of one. The caller names it, as with Gateway.
// The spec is enabled if it is to start with the gateway.
func (r *Resolved) SandboxServer(profile, socket string) (services.Spec, bool) {
	if !r.servers {
		return services.Spec{}, false
	}
	gateway := r.Gateway(profile, socket)
	process := services.Process{
		Command: []string{"hermesctl", "-p", profile, "sandbox", "serve", "--notify-fd", strconv.Itoa(serverNotifyFD)},
		User:    r.user,
		Origin:  services.FromConfig,
	}
	// Variables meant for the gateway, such as DOCKER_HOST, hold for its sandboxes too. Those of a
	// gateway that runs as another user are not the service user's to see.
	if from := gateway.Process; from.User.UID == r.user.UID {
		process.Env = slices.DeleteFunc(from.Env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })
		process.EnvFile, process.EnvFileAsRoot = from.EnvFile, from.EnvFileAsRoot
	}
	process.Env = append(process.Env, paths.StopTimeoutVariable+"="+gatewayStopTimeout.String())
	return services.Spec{
		Process: process, Logs: gateway.Logs, Enabled: !r.ServersOnDemand,
		Restart: services.Restart{Policy: services.Always},
		Ready:   services.Ready{NotifyFD: serverNotifyFD, Timeout: serverReadyTimeout},
		Health: &services.Health{
			Check:    services.Check{HTTP: "http://gateway/health", Socket: socket},
			Interval: 10 * time.Second, Timeout: 5 * time.Second, Failures: 3,
		},
		// It stops last, because an agent that is draining still runs commands.
		Stop: services.Stop{Signal: syscall.SIGTERM, Timeout: gatewayStopTimeout, Last: true},
	}, true
}
