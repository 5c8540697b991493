package cli

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/config/site"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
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
	foundSite site.Site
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

func (s *session) site() (site.Site, error) {
	s.findSite.Do(func() {
		s.foundSite, s.siteErr = config.FindSite()
		s.foundSite.Confine()
	})
	return s.foundSite, s.siteErr
}

// profile returns the existing profile that the command is about.
func (s *session) profile() (profiles.Profile, error) {
	if _, err := s.volume(); err != nil {
		return profiles.Profile{}, err
	}
	return s.foundSite.Choose(s.profileFlag)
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
