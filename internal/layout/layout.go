// Package layout says where run-time files and logs are, so that all programs agree.
package layout

import (
	"os"
	"path/filepath"
	"strings"
)

// The run folder is the first of these that the supervisor can write.
const (
	UsualRunDir    = "/run/hermes"
	FallbackRunDir = "/dev/shm/hermes"
)

// RunDir is the folder of the supervisor's run-time files.
type RunDir string

// FindRunDir returns the run folder in use: SUPERVISOR_RUN_DIR, else whichever exists.
func FindRunDir() RunDir {
	if dir := os.Getenv("SUPERVISOR_RUN_DIR"); dir != "" {
		return RunDir(dir)
	}
	for _, dir := range []string{UsualRunDir, FallbackRunDir} {
		if _, err := os.Stat(dir); err == nil {
			return RunDir(dir)
		}
	}
	return UsualRunDir
}

// ControlSocket is where the supervisor serves its control API.
func (r RunDir) ControlSocket() string { return filepath.Join(string(r), "control.sock") }

// Identity is the file from which the shim learns who the service user is.
func (r RunDir) Identity() string { return filepath.Join(string(r), "identity") }

// Site is the file from which hermesctl learns the data folder and the app in force.
func (r RunDir) Site() string { return filepath.Join(string(r), "site.json") }

// Gateways is the one folder in the run folder that belongs to the service user.
func (r RunDir) Gateways() string { return filepath.Join(string(r), "gateways") }

// GatewaySocket is where a profile's built-in gateway serves.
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

// Logs is the folder of all logs.
func Logs(dataDir string) string { return filepath.Join(dataDir, "logs") }

// GatewayLogs is the folder of a gateway's `current` log and its archives.
func GatewayLogs(dataDir, profile string) string {
	return filepath.Join(dataDir, "logs", "gateways", profile)
}

// ServiceLogs is the log folder of a service that is not a gateway.
func ServiceLogs(dataDir, service string) string {
	return filepath.Join(dataDir, "logs", "services", service)
}

// SupervisorLogs is the folder of the supervisor's own log.
func SupervisorLogs(dataDir string) string { return filepath.Join(dataDir, "logs", "supervisor") }
