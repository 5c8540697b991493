package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

// Site is the part of the configuration that `hermes` commands need.
type Site struct {
	DataDir string `json:"data_dir"`
	App     string `json:"app,omitempty"`
	// Isolated is set when isolation is on.
	Isolated bool `json:"isolated,omitempty"`
	// HomeProfile is the profile whose folder HERMES_HOME names, or "".
	HomeProfile string `json:"-"`
	// LogsInRunDir is set when the running supervisor has no data folder, whatever DataDir is here.
	LogsInRunDir bool `json:"-"`
}

// Site returns what the supervisor publishes in its run folder.
func (c *Config) Site() Site {
	return Site{DataDir: c.DataDir, App: c.App, Isolated: c.Isolation != nil}
}

// FindSite returns what the supervisor published or, without one, what the configuration says.
// SUPERVISOR_DATA_DIR and then HERMES_HOME win over both. With an error, the site holds just those.
func FindSite() (Site, error) {
	var err error
	site, running := publishedSite()
	served := site.DataDir
	if !running {
		site, err = configuredSite()
	}
	site.LogsInRunDir = running && served == ""
	if dir := os.Getenv("SUPERVISOR_DATA_DIR"); dir != "" {
		served = absolute(dir)
		site.DataDir = served
	}
	if home := os.Getenv("HERMES_HOME"); home != "" {
		volume, profile := splitHome(absolute(home), served)
		if os.Getenv("SUPERVISOR_DATA_DIR") == "" {
			site.DataDir = volume
		}
		if volume == site.DataDir {
			site.HomeProfile = profile
		}
	}
	return site, err
}

// splitHome reads VOLUME/profiles/NAME as that profile of that volume, and any other path as a
// volume. A volume may itself lie in a folder called profiles: it is then the one that is served,
// or has a supervisor's log.
func splitHome(home, served string) (volume, profile string) {
	parent := filepath.Dir(home)
	if filepath.Base(parent) != "profiles" || home == served {
		return home, ""
	}
	if _, err := os.Stat(paths.SupervisorLogs(home)); err == nil && filepath.Dir(parent) != served {
		return home, ""
	}
	return filepath.Dir(parent), filepath.Base(home)
}

// Profile returns the name of the profile that a command is about when it has no -p, or "" for the
// default one. file is set when the name comes from the file that an agent's `profile use` writes.
func (s Site) Profile() (name, file string, err error) {
	if name = cmp.Or(os.Getenv("HERMES_PROFILE"), s.HomeProfile); name != "" || s.App == "" {
		return name, "", nil
	}
	file = filepath.Join(s.DataDir, "active_profile")
	text, err := safefile.ReadText(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", "", nil
	}
	return strings.TrimSpace(string(text)), file, err
}

func publishedSite() (site Site, found bool) {
	data, err := safefile.Read(paths.FindRunDir().Site())
	found = err == nil && json.Unmarshal(data, &site) == nil
	return site, found
}

func configuredSite() (Site, error) {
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
