package cli

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/logs/history"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/text/truncate"
)

func newEvents(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "events", Short: "Show recent starts, exits, restarts, reloads and problems, with their reasons", Args: cobra.NoArgs,
		Example: "  hermes events --since 1d\n  hermes events -f --json",
	}
	asJSON := jsonFlag(cmd)
	follow := cmd.Flags().BoolP("follow", "f", false, "keep printing new events")
	since := cmd.Flags().String("since", "", "only events since this `time`: 10m, 2d, 2026-12-25 or 2026-12-25T07:30:00Z")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		from, err := history.ParseMoment(*since, time.Now())
		if err != nil {
			return exitcode.With(exitcode.Usage, fmt.Errorf("--since %w", err))
		}
		lines, last := json.NewEncoder(s.out), uint64(0)
		return s.supervisor().Events(cmd.Context(), *follow, func(event control.Event) error {
			if missed := event.Seq - last - 1; last != 0 && missed > 0 {
				fmt.Fprintf(s.errOut, "hermes: %d events came too fast to be shown; `hermesctl logs --service supervisor` has them\n", missed)
			}
			if last = event.Seq; event.Time.Before(from) {
				return nil
			}
			if *asJSON {
				return lines.Encode(event)
			}
			subject := ""
			if event.Service != "" {
				subject = event.Service + ": "
			}
			_, err := fmt.Fprintf(s.out, "%s %-9s %s%s\n", event.Time.Format("2006-01-02T15:04:05.000Z"), event.Kind, subject, truncate.OneLine(event.Reason))
			return err
		})
	}
	return cmd
}
