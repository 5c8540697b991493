// Package paths says where run-time files and logs are, so that all programs agree.
package paths

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// The run folder is the first of these that the supervisor can write.
const (
	UsualRunDir    = "/run/hermes"
	FallbackRunDir = "/dev/shm/hermes"
)

// ServerFolder is the folder of a profile with what its sandbox server leaves for the next one: idempotency keys,
// their results, the list of running jobs, and preview links.
const ServerFolder = ".sandbox-server"

// SocketsFolder is the folder at the top of the volume through which sandboxes on a local engine reach their servers.
const SocketsFolder = ".sandbox-sockets"

// Links is the folder of a profile's preview links.
func Links(home string) string { return filepath.Join(home, ServerFolder, "links") }

// EgressAuthority is the file with the certificate and key of a profile's own authority. No copy of the profile takes it along.
func EgressAuthority(home string) string { return filepath.Join(home, ServerFolder, "egress-ca.pem") }

// StopTimeoutVariable tells a gateway or a sandbox server how long it has between TERM and KILL.
const StopTimeoutVariable = "HERMES_STOP_TIMEOUT"

// RunDir is the folder of the supervisor's run-time files.
type RunDir string

// FindRunDir returns the run folder in use: SUPERVISOR_RUN_DIR, else the one that the supervisor took.
func FindRunDir() RunDir {
	if dir := os.Getenv("SUPERVISOR_RUN_DIR"); dir != "" {
		return RunDir(dir)
	}
	if fallbackInUse() {
		return FallbackRunDir
	}
	return UsualRunDir
}

func fallbackInUse() bool {
	var fallback syscall.Stat_t
	if syscall.Lstat(FallbackRunDir, &fallback) != nil {
		return false
	}
	// On a host any user can create that folder, and so impersonate another user's supervisor.
	if _, onHost := FindInstall(); onHost {
		return int(fallback.Uid) == os.Geteuid()
	}
	return isVacant(UsualRunDir)
}

// isVacant reports whether no supervisor has taken a folder. It may be a mount that the supervisor could not write.
func isVacant(run RunDir) bool {
	// An agent can make the fallback, and can use up a server's descriptors. This call needs none.
	if _, err := os.Lstat(run.Isolation()); err == nil {
		return false
	}
	entries, _ := os.ReadDir(string(run)) // A missing folder counts as empty.
	return len(entries) == 0
}

// ControlSocket is where the supervisor serves its control API.
func (r RunDir) ControlSocket() string { return filepath.Join(string(r), "control.sock") }

// Identity is the file from which the shim learns who the service user is.
func (r RunDir) Identity() string { return filepath.Join(string(r), "identity") }

// Site is the file from which hermesctl learns the data folder and the app in force.
func (r RunDir) Site() string { return filepath.Join(string(r), "site.json") }

// Policy is the file from which hermesctl learns the isolation policy. It is missing when isolation is off.
func (r RunDir) Policy() string { return filepath.Join(string(r), "isolation.json") }

// Local is the service user's folder for the state and jobs of the local backend.
func (r RunDir) Local() string { return filepath.Join(string(r), "local") }

// Gateways is the service user's folder for the gateways' sockets.
func (r RunDir) Gateways() string { return filepath.Join(string(r), "gateways") }

// GatewaySocket is where a profile's sandbox server serves: its built-in gateway, or its SandboxService.
func (r RunDir) GatewaySocket(profile string) string {
	return filepath.Join(r.Gateways(), profile+".sock")
}

const gatewayPrefix = "gateway-"

// GatewayService names the service that runs a profile's gateway.
func GatewayService(profile string) string { return gatewayPrefix + profile }

// GatewayProfile is the inverse of GatewayService.
func GatewayProfile(service string) (profile string, ok bool) {
	return strings.CutPrefix(service, gatewayPrefix)
}

// sandboxPrefix has a character that the name of no other service can have.
const sandboxPrefix = "sandbox:"

// SandboxService names the service that serves a profile's sandboxes beside an agent's own gateway.
func SandboxService(profile string) string { return sandboxPrefix + profile }

// SandboxProfile is the inverse of SandboxService.
func SandboxProfile(service string) (profile string, ok bool) {
	return strings.CutPrefix(service, sandboxPrefix)
}

// Logs is the folder of all logs.
func Logs(dataDir string) string { return filepath.Join(dataDir, "logs") }

// GatewayLogs is the folder of a gateway's `current` log and its archives.
func GatewayLogs(dataDir, profile string) string {
	return filepath.Join(dataDir, "logs", "gateways", profile)
}

// SandboxLogs is the log folder of a SandboxService. It lies in the gateway's, so that it follows
// a rename or a delete of the profile.
func SandboxLogs(dataDir, profile string) string {
	return filepath.Join(GatewayLogs(dataDir, profile), "sandbox")
}

// AuditLogs is the folder of a profile's audit record.
func AuditLogs(dataDir, profile string) string {
	return filepath.Join(dataDir, "logs", "audit", profile)
}

// ServiceLogs is the log folder of a service that is not a gateway.
func ServiceLogs(dataDir, service string) string {
	return filepath.Join(dataDir, "logs", "services", service)
}

// SupervisorLogs is the folder of the supervisor's own log.
func SupervisorLogs(dataDir string) string { return filepath.Join(dataDir, "logs", "supervisor") }

// Events is the file that keeps the supervisor's events across a restart.
func Events(dataDir string) string { return filepath.Join(SupervisorLogs(dataDir), "events.jsonl") }
