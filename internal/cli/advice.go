package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// advise words the commands in one of our messages as they have to be typed here.
func (s *session) advise(message string) string {
	site, _ := s.site() // With a broken configuration, `hermes` is ours.
	return site.Advise(message)
}

func (s *session) adviseError(message string) string {
	site, _ := s.site()
	return site.AdviseError(message)
}

// advisedHelp passes what help prints through advise.
func (s *session) advisedHelp(help func(*cobra.Command, []string)) func(*cobra.Command, []string) {
	return func(cmd *cobra.Command, args []string) {
		var text strings.Builder
		out := cmd.OutOrStdout()
		cmd.SetOut(&text)
		help(cmd, args)
		cmd.SetOut(out)
		fmt.Fprint(out, s.advise(text.String()))
	}
}
