package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/sys/safefile"
)

// session is what all commands share: the streams, the global flags and the way to the
// volume and the supervisor.
type session struct {
	in, out, errOut *os.File
	profileFlag     string
	// parsed is set once the command line is accepted; an error before that is wrong usage.
	parsed bool

	// errLine guards progressShows, and standard error while that is set.
	errLine       sync.Mutex
	progressShows bool

	findSite  sync.Once
	foundSite config.Site
	siteErr   error
}

func (s *session) volume() (profiles.Volume, error) {
	site, err := s.site()
	switch {
	case site.DataDir != "":
		return profiles.Volume(site.DataDir), nil
	case err != nil:
		return "", fmt.Errorf("cannot tell where the data folder is; set HERMES_HOME, or mend this:\n%w", err)
	}
	return "", errors.New("there is no data folder; set HERMES_HOME, or data_dir in supervisor.yaml")
}

func (s *session) site() (config.Site, error) {
	s.findSite.Do(func() {
		s.foundSite, s.siteErr = config.FindSite()
		// A policy that cannot be read is reported with the settings, and still means isolation.
		if p, err := policy.InForce(); p != nil && p.Volume != "" {
			safefile.Confine(p.Volume)
		} else if err != nil && s.foundSite.DataDir != "" {
			safefile.Confine(s.foundSite.DataDir)
		}
	})
	return s.foundSite, s.siteErr
}

// profile returns the existing profile that the command is about.
func (s *session) profile() (profiles.Profile, error) {
	volume, err := s.volume()
	if err != nil {
		return profiles.Profile{}, err
	}
	if s.profileFlag != "" {
		return volume.Get(s.profileFlag)
	}
	site, _ := s.site() // It has given the volume.
	var profile profiles.Profile
	name, file, err := site.Profile()
	if err == nil {
		profile, err = volume.Get(cmp.Or(name, profiles.Default))
	}
	if err != nil && file != "" {
		return profile, fmt.Errorf("%s chooses the profile (correct or remove it, or use -p): %w", file, err)
	}
	return profile, err
}

func (s *session) supervisor() *control.Client {
	return control.NewClient(paths.FindRunDir().ControlSocket())
}

func (s *session) completeProfiles(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	volume, err := s.volume()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	names, _, _ := volume.List() // On an error the list still holds the default profile.
	return names, cobra.ShellCompDirectiveNoFileComp
}

func completeFiles(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}
