package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/text/truncate"
)

func newStatus(s *session) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show every gateway and service, with its CPU and memory", Args: cobra.NoArgs, Example: "  hermes status\n  hermes status --json"}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return s.showStatus(cmd.Context(), *asJSON) }
	return cmd
}

func (s *session) showStatus(ctx context.Context, asJSON bool) error {
	status, err := s.supervisor().Status(ctx)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(s.out, statusReport{status, s.observe(status.Services, measure(status.Services))})
	}
	fmt.Fprintln(s.out, "Manager:", status.Manager)
	switch {
	case status.IsolationProblem != "":
		fmt.Fprintln(s.out, "Isolation: on,", s.paint(red, "and no agent can start:"), truncate.OneLine(status.IsolationProblem))
	case status.Isolation:
		fmt.Fprintln(s.out, "Isolation: on")
	default:
		fmt.Fprintln(s.out, "Isolation: off")
	}
	if status.Standby != "" {
		fmt.Fprintln(s.out, s.paint(yellow, "Standby:"), truncate.OneLine(status.Standby))
	}
	if status.ConfigError != "" {
		fmt.Fprintln(s.out, s.paint(red, "The edited configuration is not applied:"))
		fmt.Fprintln(s.out, " ", strings.Join(mapped(strings.Split(status.ConfigError, "\n"), truncate.OneLine), "\n  "))
	}
	fmt.Fprintln(s.out)
	s.printServices(ctx, status.Services)
	return nil
}

// detail is one labelled line about a service.
type detail struct{ label, text string }

func (s *session) serviceDetails(service control.Service) []detail {
	details := []detail{
		{"Service", service.Name},
		{"State", s.stateAndPID(service) + " for " + age(service.Since)},
		{"Reason", truncate.OneLine(service.Reason)},
		{"Wanted", service.Wanted},
		{"Restarts", strconv.Itoa(service.Restarts)},
	}
	if service.ProfilePaused {
		details = append(details, detail{"Paused", "its profile is paused"})
	}
	if last := service.LastExit; last != nil {
		how := fmt.Sprintf("code %d", last.Code)
		if last.Signal != "" {
			how = "signal " + last.Signal
		}
		details = append(details, detail{"Last exit", how + ", " + age(last.At) + " ago"})
	}
	if service.Schedule != "" {
		details = append(details, detail{"Schedule", service.Schedule})
	}
	if !service.NextRun.IsZero() {
		details = append(details, detail{"Next run", service.NextRun.Format(time.RFC3339)})
	}
	if run := service.LastRun; run != nil {
		details = append(details, detail{"Last run", run.Started.Format(time.RFC3339) + ", " + truncate.OneLine(run.Outcome)})
	}
	if service.DroppedLines > 0 {
		details = append(details, detail{"Log lines lost", strconv.FormatUint(service.DroppedLines, 10)})
	}
	return details
}

func (s *session) printDetails(details []detail) {
	for _, d := range details {
		fmt.Fprintf(s.out, "%s: %s\n", d.label, d.text)
	}
}

func (s *session) stateAndPID(service control.Service) string {
	state := s.paint(stateColour(service.State), service.State)
	if service.PID != 0 {
		state += fmt.Sprintf(" (pid %d)", service.PID)
	}
	return state
}

// age says how long ago something was, in its two largest units.
func age(since time.Time) string {
	seconds := max(int(time.Since(since).Seconds()), 0)
	switch minutes, hours, days := seconds/60, seconds/3600, seconds/86400; {
	case days > 0:
		return fmt.Sprintf("%dd%dh", days, hours%24)
	case hours > 0:
		return fmt.Sprintf("%dh%dm", hours, minutes%60)
	case minutes > 0:
		return fmt.Sprintf("%dm%ds", minutes, seconds%60)
	}
	return fmt.Sprintf("%ds", seconds)
}
