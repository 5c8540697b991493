package config

import "strings"

// EnvFile returns the env_file of a service, or "". For a gateway, profile names its profile.
func (c *Config) EnvFile(service, profile string) string {
	if profile != "" && c.gateway != nil {
		return strings.ReplaceAll(c.gateway.Process.EnvFile, profileMark, profile)
	}
	for _, s := range c.services {
		if s.Name == service {
			return s.Process.EnvFile
		}
	}
	return ""
}
