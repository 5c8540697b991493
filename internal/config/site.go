package config

import (
	"os"

	"hermes-supervisor/internal/config/site"
)

// Site returns what the supervisor publishes in its run folder.
func (c *Config) Site() site.Site {
	return site.Site{DataDir: c.DataDir, App: c.App, Isolated: c.Isolation != nil}
}

// FindSite is site.Find for a program that can read the configuration.
func FindSite() (site.Site, error) { return site.Find(configuredSite) }

func configuredSite() (site.Site, error) {
	path, required := Path()
	sources, err := Read(path, required, Plainly)
	if err != nil {
		return site.Site{}, err
	}
	c, err := Parse(sources, os.Getenv)
	if err != nil {
		return site.Site{}, err
	}
	return c.Site(), nil
}
