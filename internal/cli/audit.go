package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/auditlog"
	"hermes-supervisor/internal/admin/redact"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
)

// openAudit returns a profile's audit log, which warns on w when it starts to lose records.
func openAudit(volume profiles.Volume, profile profiles.Profile, w io.Writer) *audit.Log {
	return auditlog.Open(volume, profile, func(err error) {
		fmt.Fprintf(w, "WARNING audit records are being lost, and commands go on: %v; `hermesctl -p %s audit` says how many\n", err, profile.Name)
	})
}

func newAudit(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show what was done in a profile's sandboxes",
		Long: `Show what was done in a profile's sandboxes: commands, jobs, changes to files and connections.

It reads the files on the volume, so it works while the gateway or the supervisor is down.
With --json it prints one object a line.`,
		Example: `  hermes -p coder audit --since 1d
  hermes -p coder audit --kind connect --denied
  hermes -p coder audit --grep 'git push' --json
  hermes -p coder audit -f -n 10`,
		Args: cobra.NoArgs,
	}
	var filter auditlog.Filter
	flags := cmd.Flags()
	flags.StringVar(&filter.Since, "since", "", "only records since this `time`: 10m, 2d, 2026-12-25 or 2026-12-25T07:30:00Z")
	flags.StringVar(&filter.Until, "until", "", "only records before this `time`")
	flags.StringVar(&filter.Task, "task", "", "only records of the task with this `name`")
	flags.StringSliceVar(&filter.Kinds, "kind", nil, "only records of these `kinds`: "+strings.Join(auditlog.KindNames(), ", "))
	flags.BoolVar(&filter.Denied, "denied", false, "only what was refused")
	flags.StringVar(&filter.Grep, "grep", "", "only records whose command, path, host or other text matches this `regexp`")
	last := flags.UintP("lines", "n", 0, "print only the last `N` matching records (default: all)")
	follow := flags.BoolP("follow", "f", false, "keep printing new records")
	asJSON := jsonFlag(cmd)
	// Registration fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(auditlog.KindNames(), cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		query, err := filter.Query(time.Now())
		if err != nil {
			return exitcode.With(exitcode.Usage, fmt.Errorf("--%w", err))
		}
		if query.Follow = *follow; flags.Changed("lines") {
			query.Last = int(min(*last, 1<<30))
		}
		return s.showAudit(cmd.Context(), query, *asJSON)
	}
	return cmd
}

func (s *session) showAudit(ctx context.Context, query audit.Query, asJSON bool) error {
	volume, err := s.volume()
	if err != nil {
		return err
	}
	p, err := s.profile()
	if err != nil {
		return err
	}
	if auditlog.Off(p) {
		fmt.Fprintf(s.errOut, "hermes: nothing new is recorded for %s, since terminal.audit_days is 0\n", p.Name)
	}
	query.Mask = redact.NewVault(volume).Secrets(paths.GatewayService(p.Name)).Hide
	query.CaughtUp = func(gaps audit.Gaps) {
		gaps.Lost += auditlog.Unsaved(ctx, p)
		for _, sentence := range auditlog.Missing(gaps) {
			fmt.Fprintln(s.errOut, "hermes:", sentence)
		}
	}
	out := bufio.NewWriterSize(s.out, 64<<10)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return audit.Read(ctx, auditlog.Dir(volume, p.Name), query, func(records []audit.Record) error {
		for _, r := range records {
			if asJSON {
				_ = encoder.Encode(r) // Flush reports the first error.
			} else {
				fmt.Fprintln(out, auditLine(r))
			}
		}
		return out.Flush()
	})
}

// auditLine is always one line, so that a command cannot pass for further records.
func auditLine(r audit.Record) string {
	line := fmt.Sprintf("%s  %-11s  %-7s  %-9s  %s", r.Time.UTC().Format("2006-01-02T15:04:05.000Z"), r.Kind, cmp.Or(r.Task, "-"), cmp.Or(r.Via, "-"), auditlog.Subject(r))
	if outcome := auditlog.Outcome(r); outcome != "" {
		line += "  (" + outcome + ")"
	}
	return strings.ReplaceAll(redact.Secrets{}.Text(line), "\n", `\n`)
}
