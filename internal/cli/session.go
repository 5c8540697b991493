package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/layout"
	"hermes-supervisor/internal/profiles"
)

// session is what all commands share: the streams, the global flags and the way to the
// volume and the supervisor.
type session struct {
	in, out, errOut *os.File
	profileFlag     string
	// parsed is set once the command line is accepted; an error before that is wrong usage.
	parsed bool
}

func (s *session) volume() (profiles.Volume, error) {
	return profiles.Volume(cmp.Or(os.Getenv("SUPERVISOR_DATA_DIR"), os.Getenv("HERMES_HOME"), "/opt/data")), nil
}

// profile returns the existing profile that the command is about.
func (s *session) profile() (profiles.Profile, error) {
	volume, err := s.volume()
	if err != nil {
		return profiles.Profile{}, err
	}
	return volume.Get(cmp.Or(s.profileFlag, os.Getenv("HERMES_PROFILE"), profiles.Default))
}

func (s *session) supervisor() *control.Client {
	return control.NewClient(layout.FindRunDir().ControlSocket())
}

func (s *session) completeProfiles(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	volume, err := s.volume()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	names, _, _ := volume.List() // On an error the list still holds the default profile.
	return names, cobra.ShellCompDirectiveNoFileComp
}
