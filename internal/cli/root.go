// Package cli is every `hermes …` command: a thin front that parses flags, calls one other
// package and prints the result.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/cli/sandboxcmd"
	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/config/verbs"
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

	root := newRoot(s, append(verbs.Words(args), "")[0])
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

// topCommand is a first word, with its heading in --help.
type topCommand struct {
	name, heading string
	build         func(*session) *cobra.Command
}

func topCommands() []topCommand {
	const agents, sandboxes, watching, others = "Agents:", "Sandboxes:", "What is going on:", "Other services:"
	return []topCommand{
		{"profile", agents, newProfile}, {"gateway", agents, newGateway}, {"config", agents, newConfig}, {"secret", agents, newSecret}, {"api-key", agents, newAPIKey},
		{"sandbox", sandboxes, newSandbox}, {"egress", sandboxes, newEgress}, {"mcp", sandboxes, newMCP}, {"registry", sandboxes, newRegistry},
		{"status", watching, newStatus}, {"logs", watching, newLogs}, {"audit", watching, newAudit}, {"events", watching, newEvents}, {"notify", watching, newNotify},
		{"doctor", watching, newDoctor}, {"health", watching, newHealth}, {"metrics", watching, newMetrics}, {"dashboard", watching, newDashboard},
		{"service", others, newService},
		{"version", "", newVersion},
	}
}

// newRoot builds only the command that firstWord names, if it names one: the others would cost each start
// its time, and each gateway its memory.
func newRoot(s *session, firstWord string) *cobra.Command {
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
	commands := topCommands()
	if at := slices.IndexFunc(commands, func(top topCommand) bool { return top.name == firstWord }); at >= 0 {
		commands = commands[at : at+1]
	}
	for _, top := range commands {
		if top.heading != "" && !root.ContainsGroup(top.heading) {
			root.AddGroup(&cobra.Group{ID: top.heading, Title: top.heading})
		}
		cmd := top.build(s)
		cmd.GroupID = top.heading
		root.AddCommand(cmd)
	}
	return root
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
