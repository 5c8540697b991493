// Package cli is every `hermes …` command: a thin front that parses flags, calls one other
// package and prints the result.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/cli/sandboxcmd"
	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/text/suggest"
	"hermes-supervisor/internal/version"
)

// Main runs one command and returns its exit code. The command's context ends on INT or TERM.
func Main(name string, args []string) int {
	s := &session{in: os.Stdin, out: os.Stdout, errOut: os.Stderr}
	policy.Unpublished = config.ReadDefaults
	args = s.spellOut(args)
	if err := s.passToApp(name, args); err != nil {
		fmt.Fprintln(s.errOut, "hermes:", err)
		return exitcode.Code(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	root := newRoot(s)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !s.parsed:
		err = exitcode.With(exitcode.Usage, err)
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		return 128 + int(syscall.SIGINT)
	}
	if message := err.Error(); message != "" {
		fmt.Fprintln(s.errOut, "hermes:", s.adviseError(message))
		if exitcode.Code(err) == exitcode.Usage {
			fmt.Fprintln(s.errOut, s.advise("See '"+cmd.CommandPath()+" --help'."))
		}
	}
	return exitcode.Code(err)
}

func newRoot(s *session) *cobra.Command {
	root := group("hermes", "Keep AI agents running: profiles, their gateways and their sandboxes")
	root.Example = `  hermes profile create coder
  hermes -p coder gateway start
  hermes -p coder sandbox exec -- 'uname -a'
  hermes -p coder logs -f
  hermes status`
	root.SetHelpFunc(s.advisedHelp(root.HelpFunc()))
	root.Version = version.Version
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRun = func(*cobra.Command, []string) { s.parsed = true }
	sandboxcmd.ProfileFlag(root.PersistentFlags(), &s.profileFlag)
	_ = root.RegisterFlagCompletionFunc("profile", s.completeProfiles) // Fails only for a flag that does not exist.
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	section(root, "Agents:", newProfile(s), newGateway(s), newConfig(s), newSecret(s), newAPIKey(s))
	section(root, "Sandboxes:", newSandbox(s), newEgress(s), newMCP(s), newRegistry(s))
	section(root, "What is going on:", newStatus(s), newLogs(s), newAudit(s), newEvents(s), newNotify(s), newDoctor(s), newHealth(s), newMetrics(s), newDashboard(s))
	section(root, "Other services:", newService(s))
	root.AddCommand(newVersion(s))
	return root
}

// section adds commands under a heading of --help.
func section(root *cobra.Command, heading string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: heading, Title: heading})
	for _, cmd := range commands {
		cmd.GroupID = heading
		root.AddCommand(cmd)
	}
}

func newVersion(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs, Example: "  hermes version",
		Run: func(*cobra.Command, []string) { fmt.Fprintln(s.out, "hermes-supervisor", version.Version) },
	}
}

// group returns a command that only holds others. An unknown word after it is a usage error.
func group(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			var names []string
			for _, child := range cmd.Commands() {
				names = append(names, child.Name())
			}
			return fmt.Errorf("unknown command %q%s", args[0], suggest.Hint(args[0], names))
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}
