package config

import "strings"

// Environment returns the env and the env_file of a service. For a gateway, profile names its profile.
func (c *Config) Environment(service, profile string) (env []string, file string) {
	if profile != "" && c.gateway != nil {
		for _, entry := range c.gateway.Process.Env {
			env = append(env, strings.ReplaceAll(entry, profileMark, profile))
		}
		return env, strings.ReplaceAll(c.gateway.Process.EnvFile, profileMark, profile)
	}
	for _, s := range c.services {
		if s.Name == service {
			return s.Process.Env, s.Process.EnvFile
		}
	}
	return nil, ""
}
