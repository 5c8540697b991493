package policy

import (
	"slices"
	"strings"
)

// EngineVariables tell a sandbox server where its engine and its logins are.
func EngineVariables() []string {
	return []string{"DOCKER_HOST", "DOCKER_CERT_PATH", "DOCKER_CONFIG", "DOCKER_TLS", "DOCKER_TLS_VERIFY"}
}

// ProxyVariables tell a sandbox server how to reach the network. Each is also read in lower case.
func ProxyVariables() []string { return []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} }

// ServerVariables lists the variables that can be pinned.
func ServerVariables() []string { return slices.Concat(EngineVariables(), ProxyVariables()) }

// Gives reports whether a profile's agent gets a variable of the container.
func (p *Policy) Gives(profile, variable string) bool {
	if slices.Contains(p.Env, variable) || slices.Contains(p.Own, variable) {
		return true
	}
	if profile == DefaultProfile {
		return !slices.Contains(EngineVariables(), variable)
	}
	return slices.Contains([]string{"PATH", "LANG", "LANGUAGE"}, variable) || strings.HasPrefix(variable, "LC_")
}
