package config

import (
	"cmp"
	"encoding/json"
	"os"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

// Site is the part of the configuration that `hermes` commands need.
type Site struct {
	DataDir string `json:"data_dir"`
	App     string `json:"app,omitempty"`
}

// Site returns what the supervisor publishes in its run folder.
func (c *Config) Site() Site { return Site{DataDir: c.DataDir, App: c.App} }

// FindSite returns what the supervisor published or, without one, what the configuration says.
// SUPERVISOR_DATA_DIR and then HERMES_HOME win over both. With an error, the site holds just those.
func FindSite() (Site, error) {
	site, err := publishedSite()
	if dir := cmp.Or(os.Getenv("SUPERVISOR_DATA_DIR"), os.Getenv("HERMES_HOME")); dir != "" {
		site.DataDir = absolute(dir)
	}
	return site, err
}

func publishedSite() (Site, error) {
	var site Site
	if data, err := safefile.Read(paths.FindRunDir().Site()); err == nil && json.Unmarshal(data, &site) == nil {
		return site, nil
	}
	path, required := Path()
	sources, err := Read(path, required, Plainly)
	if err != nil {
		return Site{}, err
	}
	c, err := Parse(sources, os.Getenv)
	if err != nil {
		return Site{}, err
	}
	return c.Site(), nil
}
