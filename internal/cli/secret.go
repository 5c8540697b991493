package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/dotenv"
)

func newSecret(s *session) *cobra.Command {
	return group("secret", "Keep secrets in a profile's .env", newSecretSet(s), newSecretUnset(s), newSecretList(s))
}

// secretName accepts one name. Its errors do not repeat what was typed, which may be the secret.
func secretName(cmd *cobra.Command, args []string) error {
	if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "=") {
		return errors.New("give only the NAME: a value on the command line shows in ps and in your shell's history, so it is read from a prompt or standard input")
	}
	if err := takes("NAME")(cmd, args); err != nil {
		return err
	}
	return dotenv.CheckName(args[0])
}

func newSecretSet(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Save a secret, read from a hidden prompt or from standard input",
		Example: `  docker exec -it hermes hermes -p coder secret set GITHUB_TOKEN --for github.com --for api.github.com
  docker exec -it hermes hermes -p coder secret set DATABASE_URL --forward
  docker exec -i hermes hermes -p coder secret set API_SERVER_KEY < key.txt`,
		Args:              secretName,
		ValidArgsFunction: firstArg(s.completeSecrets),
	}
	forward := cmd.Flags().Bool("forward", false, "let sandbox commands see it (adds it to terminal.docker_forward_env)")
	var hosts hostsFlag
	cmd.Flags().Var(&hosts, "for", "give commands a placeholder, and this host the value (repeatable; sets its list in terminal.egress_secrets)")
	cmd.RunE = s.editingProfile(func(ctx context.Context, ops *profileops.Ops, p profiles.Profile, args []string) error {
		if *forward && len(hosts) > 0 {
			return exitcode.With(exitcode.Usage, errors.New("--forward shows the value to sandbox commands, and --for hides it from them; give one of the two"))
		}
		value, err := s.readSecret(ctx, args[0])
		if err != nil {
			return err
		}
		if value == "" {
			return errors.New("no value was given, so nothing changed; with docker exec, pass -it for a prompt or -i for a pipe")
		}
		if len(hosts) > 0 {
			err = ops.SetHiddenSecret(p, args[0], value, hosts)
		} else {
			err = ops.SetSecret(p, args[0], value, *forward)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(s.out, "Saved %s in %s\n", args[0], p.EnvFile())
		if *forward {
			fmt.Fprintln(s.out, "The next sandbox command sees it")
		} else if len(hosts) > 0 {
			fmt.Fprintf(s.out, "Sandbox commands see a placeholder, and only requests to %s get the value\n", hosts.String())
		}
		return nil
	})
	return cmd
}

// hostsFlag is checked as it is parsed, before anyone is asked for a value.
type hostsFlag []rules.Rule

func (f *hostsFlag) Type() string   { return "HOST" }
func (f *hostsFlag) String() string { return strings.Join(settings.RuleTexts(*f), ", ") }

func (f *hostsFlag) Set(text string) error {
	for host := range strings.SplitSeq(text, ",") {
		rule, err := rules.ParseSecretHost(host)
		if err != nil {
			return err
		}
		if !slices.Contains(*f, rule) {
			*f = append(*f, rule)
		}
	}
	return nil
}

// readSecret reads a value from a prompt or standard input, without the final newline that echo or an editor
// adds.
func (s *session) readSecret(ctx context.Context, name string) (string, error) {
	if isTerminal(s.in) {
		return s.promptSecret(ctx, name)
	}
	return interruptible(ctx, func() (string, error) {
		value, err := io.ReadAll(io.LimitReader(s.in, safefile.Limit+1))
		if len(value) > safefile.Limit {
			return "", fmt.Errorf("the value is %w", safefile.ErrTooLarge)
		}
		return strings.TrimSuffix(string(safefile.Text(value)), "\n"), err
	})
}

// promptSecret turns echo off before it prompts, so that even an immediate paste stays hidden.
func (s *session) promptSecret(ctx context.Context, name string) (string, error) {
	fd := int(s.in.Fd())
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return "", err
	}
	hidden := *modes
	hidden.Lflag &^= unix.ECHO
	if err := unix.IoctlSetTermios(fd, unix.TCSETS, &hidden); err != nil {
		return "", err
	}
	defer func() {
		_ = unix.IoctlSetTermios(fd, unix.TCSETS, modes)
		fmt.Fprintln(s.errOut)
	}()
	fmt.Fprintf(s.errOut, "Value for %s (hidden): ", name)
	value, err := interruptible(ctx, func() (string, error) { return bufio.NewReader(s.in).ReadString('\n') })
	if errors.Is(err, io.EOF) {
		err = nil
	}
	const terminalLine = 4096 // The kernel silently drops input beyond this length.
	if len(value) >= terminalLine {
		return "", errors.New("the value is too long for a prompt; pipe it in, with docker exec -i")
	}
	return strings.TrimRight(value, "\r\n"), err
}

func newSecretUnset(s *session) *cobra.Command {
	return &cobra.Command{
		Use:               "unset NAME",
		Short:             "Remove a secret",
		Example:           "  hermes -p coder secret unset GITHUB_TOKEN",
		Args:              secretName,
		ValidArgsFunction: firstArg(s.completeSecrets),
		RunE: s.editingProfile(func(_ context.Context, ops *profileops.Ops, p profiles.Profile, args []string) error {
			found, err := ops.UnsetSecret(p, args[0])
			if err == nil {
				s.printRemoval(args[0], p.EnvFile(), found)
			}
			return err
		}),
	}
}

func newSecretList(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the names of the secrets, never their values",
		Example: "  hermes -p coder secret list",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.onProfile(func(_ context.Context, _ *profileops.Ops, p profiles.Profile, _ []string) error {
		secrets, err := profileops.Secrets(p)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(s.out, map[string][]profileops.Secret{"secrets": secrets})
		}
		header, rows := []string{"NAME", "FORWARDED"}, [][]string{}
		if slices.ContainsFunc(secrets, func(secret profileops.Secret) bool { return len(secret.Hosts) > 0 }) {
			header = append(header, "FOR")
		}
		for _, secret := range secrets {
			row := []string{secret.Name, map[bool]string{true: "yes", false: "no"}[secret.Forwarded], cmp.Or(strings.Join(secret.Hosts, ", "), "-")}
			rows = append(rows, row[:len(header)])
		}
		s.printTable(header, rows)
		return nil
	})
	return cmd
}

func (s *session) completeSecrets(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	if p, err := s.profile(); err == nil {
		secrets, _ := profileops.Secrets(p) // A completion has no way to show an error.
		for _, secret := range secrets {
			names = append(names, secret.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
