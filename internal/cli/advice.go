package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/config/verbs"
)

// advise words the commands in one of our messages as they have to be typed here.
func (s *session) advise(message string) string {
	if site, _ := s.site(); site.App != "" { // With a broken configuration, `hermes` is ours.
		return verbs.Advise(message)
	}
	return message
}

// adviseError is advise for an error. Its indented lines quote other programs, and stay as they are.
func (s *session) adviseError(message string) string {
	return strings.Join(mapped(strings.Split(message, "\n"), func(line string) string {
		if strings.HasPrefix(line, "  ") {
			return line
		}
		return s.advise(line)
	}), "\n")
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
