// Package site tells a `hermes` command where the data folder is, and which profile is meant. It reads no YAML,
// so that fastctl can link it.
package site

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/config/verbs"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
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

// Find returns what the supervisor published or, without one, what configured returns.
// SUPERVISOR_DATA_DIR and then HERMES_HOME win over both. With an error, the site holds just those.
func Find(configured func() (Site, error)) (Site, error) {
	var err error
	site, running := publishedSite()
	served := site.DataDir
	if !running {
		site, err = configured()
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

func absolute(path string) string {
	whole, _ := filepath.Abs(path) // Without a working folder the path stays relative, and fails where it is used.
	return cmp.Or(whole, filepath.Clean(path))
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

// Choose returns the existing profile that a command is about. flag is the value of its -p.
func (s Site) Choose(flag string) (profiles.Profile, error) {
	volume := profiles.Volume(s.DataDir)
	if flag != "" {
		return volume.Get(flag)
	}
	var profile profiles.Profile
	name, file, err := s.Profile()
	if err == nil {
		profile, err = volume.Get(cmp.Or(name, profiles.Default))
	}
	if err != nil && file != "" {
		return profile, fmt.Errorf("%s chooses the profile (correct or remove it, or use -p): %w", file, err)
	}
	return profile, err
}

// Confine keeps this process from following a link out of a profile, if isolation is on.
func (s Site) Confine() {
	// A policy that cannot be read is reported with the settings, and still means isolation.
	if p, err := policy.InForce(); p != nil && p.Volume != "" {
		safefile.Confine(p.Volume)
	} else if err != nil && s.DataDir != "" {
		safefile.Confine(s.DataDir)
	}
}

// Advise words the commands in one of our messages as they have to be typed here.
func (s Site) Advise(message string) string {
	if s.App != "" {
		return verbs.Advise(message)
	}
	return message
}

// AdviseError is Advise for an error. Its indented lines quote other programs, and stay as they are.
func (s Site) AdviseError(message string) string {
	lines := strings.Split(message, "\n")
	for i, line := range lines {
		if !strings.HasPrefix(line, "  ") {
			lines[i] = s.Advise(line)
		}
	}
	return strings.Join(lines, "\n")
}

func publishedSite() (site Site, found bool) {
	data, err := safefile.Read(paths.FindRunDir().Site())
	found = err == nil && json.Unmarshal(data, &site) == nil
	return site, found
}
