package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/egress"
	"hermes-supervisor/internal/sandbox/egress/rules"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/exitcode"
)

func newEgress(s *session) *cobra.Command {
	return group("egress", "Choose the hosts that a profile's sandboxes may reach",
		s.egressEdit(&cobra.Command{
			Use: "allow RULE...", Short: "Allow hosts; with the first rule, all others are refused",
			Example: `  hermes -p coder egress allow docs.example.com '*.example.org'
  hermes -p coder egress allow git.example.com:22 10.0.0.5:5432`,
		}, (*profileops.Ops).AllowEgress, "Allowed %s in %s\n", "%s: already allowed in %s; nothing changed\n"),
		s.egressEdit(&cobra.Command{
			Use: "deny RULE...", Short: "Refuse hosts, whatever allows them", Example: "  hermes -p coder egress deny uploads.example.org",
		}, (*profileops.Ops).DenyEgress, "Denied %s in %s\n", "%s: already denied in %s; nothing changed\n"),
		s.egressEdit(&cobra.Command{
			Use: "remove RULE...", Short: "Take rules out of the allow list and the deny list", Example: "  hermes -p coder egress remove docs.example.com",
		}, (*profileops.Ops).RemoveEgress, "Removed %s from %s\n", "%s is not a rule in %s; nothing changed\n"),
		newEgressList(s), newEgressCheck(s))
}

// egressEdit completes a command that edits the rules. Its two messages take the rules and the file.
func (s *session) egressEdit(cmd *cobra.Command, apply func(*profileops.Ops, profiles.Profile, ...string) (profileops.EgressEdit, error), changed, unchanged string) *cobra.Command {
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("missing RULE, such as example.com, '*.example.com' or example.com:22")
		}
		return nil
	}
	cmd.RunE = s.editingProfile(func(_ context.Context, ops *profileops.Ops, p profiles.Profile, args []string) error {
		edit, err := apply(ops, p, args...)
		if err != nil {
			return err
		}
		if edit.Changed {
			fmt.Fprintf(s.out, changed, strings.Join(edit.Rules, ", "), p.ConfigFile())
		} else {
			fmt.Fprintf(s.out, unchanged, strings.Join(args, ", "), p.ConfigFile())
		}
		for _, note := range edit.Notes {
			fmt.Fprintln(s.errOut, "hermes:", note)
		}
		return nil
	})
	return cmd
}

// egressSettings fails when the sandbox could run no command, since the rules then say nothing of what it reaches.
func egressSettings(p profiles.Profile) (settings.Settings, error) {
	terminal, err := settings.Load(p.Home)
	if err == nil {
		err = backend.CheckUse(terminal)
	}
	return terminal, err
}

// egressRules is the output of `egress list --json`.
type egressRules struct {
	// Enabled is false when the profile has none of the three keys. Network is terminal.docker_network.
	Enabled bool                `json:"enabled"`
	Network bool                `json:"network"`
	Allow   []string            `json:"allow"`
	Deny    []string            `json:"deny"`
	Secrets map[string][]string `json:"secrets"`
}

func newEgressList(s *session) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Show the rules in force", Args: cobra.NoArgs, Example: "  hermes -p coder egress list"}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.onProfile(func(_ context.Context, _ *profileops.Ops, p profiles.Profile, _ []string) error {
		terminal, err := egressSettings(p)
		if err != nil {
			return err
		}
		var policy rules.Policy
		if terminal.Egress.On() {
			policy = terminal.Egress.Policy()
		}
		var rows [][]string
		add := func(action, key string, list []rules.Rule) []string {
			for _, rule := range list {
				rows = append(rows, []string{action, rule.String(), terminal.Source(key)})
			}
			return settings.RuleTexts(list)
		}
		all := egressRules{Enabled: terminal.Egress.On(), Network: terminal.Network, Secrets: map[string][]string{}}
		all.Allow, all.Deny = add("allow", settings.KeyEgressAllow, policy.Allow), add("deny", settings.KeyEgressDeny, policy.Deny)
		for _, secret := range policy.Secrets {
			all.Secrets[secret.Name] = add("secret "+secret.Name, settings.KeyEgressSecrets, secret.Hosts)
		}
		if *asJSON {
			return printJSON(s.out, all)
		}
		if len(rows) > 0 {
			s.printTable([]string{"ACTION", "RULE", "SOURCE"}, rows)
		}
		switch {
		case !all.Network:
			fmt.Fprintln(s.out, "terminal.docker_network is false, so the sandbox reaches nothing.")
		case !all.Enabled:
			fmt.Fprintln(s.out, s.advise("There are no egress rules, so the sandbox has the whole network. Add one with `hermes egress allow HOST`."))
		case len(policy.Allow)+len(policy.Secrets) == 0:
			fmt.Fprintln(s.out, "terminal.egress_allow is empty, so the sandbox reaches nothing.")
		}
		return nil
	})
	return cmd
}

// egressVerdict is the output of `egress check --json`.
type egressVerdict struct {
	Host    string `json:"host"`
	Port    uint16 `json:"port"`
	Allowed bool   `json:"allowed"`
	Rule    string `json:"rule"`
	Reason  string `json:"reason"`
	Remedy  string `json:"remedy,omitempty"`
}

func newEgressCheck(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "check HOST[:PORT]", Short: "Name the rule that decides on a host; exits with 1 if it is refused", Args: takes("HOST[:PORT]"),
		Example: `  hermes -p coder egress check docs.example.com
  hermes -p coder egress check git.example.com:22 --json`,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.onProfile(func(ctx context.Context, _ *profileops.Ops, p profiles.Profile, args []string) error {
		target, err := rules.ParsePasted(args[0])
		if err != nil {
			return exitcode.With(exitcode.Usage, err)
		}
		terminal, err := egressSettings(p)
		if err != nil {
			return err
		}
		verdict := checkEgress(ctx, terminal, target)
		switch {
		case *asJSON:
			err = printJSON(s.out, verdict)
		case verdict.Allowed:
			fmt.Fprintf(s.out, "%s is allowed: %s\n", target, verdict.Reason)
		default:
			fmt.Fprintf(s.out, "%s is refused: %s\n", target, verdict.Reason)
		}
		if verdict.Remedy != "" && !*asJSON {
			fmt.Fprintln(s.out, "To change that, run:", verdict.Remedy)
		}
		if err == nil && !verdict.Allowed {
			return exitcode.Silently(exitcode.Failed)
		}
		return err
	})
	return cmd
}

func checkEgress(ctx context.Context, terminal settings.Settings, t rules.Target) egressVerdict {
	verdict := egressVerdict{Host: t.Host(), Port: t.Port, Allowed: true, Reason: "there are no egress rules"}
	if terminal.Network && !terminal.Egress.On() {
		return verdict
	}
	decision, refusal, unresolved := egress.Check(ctx, terminal, t)
	verdict.Rule = decision.Rule.String()
	switch {
	case refusal != nil:
		verdict.Allowed, verdict.Reason, verdict.Remedy = false, refusal.Reason, refusal.Remedy
	case decision.Secret != "":
		verdict.Reason = fmt.Sprintf("terminal.%s has the rule %s for %s", settings.KeyEgressSecrets, decision.Rule, decision.Secret)
	case terminal.Egress.Allow == nil:
		verdict.Reason = fmt.Sprintf("terminal.%s is absent, which means the rule %s", settings.KeyEgressAllow, decision.Rule)
	default:
		verdict.Reason = fmt.Sprintf("terminal.%s has the rule %s", settings.KeyEgressAllow, decision.Rule)
	}
	if unresolved {
		verdict.Reason += " (the name does not resolve here, so its address was not checked)"
	}
	return verdict
}
