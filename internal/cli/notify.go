package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/notify"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/paths"
)

func newNotify(s *session) *cobra.Command {
	cmd := group("notify", "Check that alerts arrive",
		&cobra.Command{
			Use: "test", Short: "Send a test message to every receiver under notify:", Args: cobra.NoArgs, Example: "  hermes notify test",
			RunE: func(cmd *cobra.Command, _ []string) error { return s.testAlerts(cmd.Context()) },
		},
		&cobra.Command{
			Use: "serve", Short: "Send alerts; the supervisor runs this", Hidden: true, Args: cobra.NoArgs, Example: "  hermes notify serve",
			RunE: func(cmd *cobra.Command, _ []string) error { return s.serveAlerts(cmd.Context()) },
		},
	)
	cmd.Example = "  hermes notify test"
	return cmd
}

func (s *session) testAlerts(ctx context.Context) error {
	service, err := s.supervisor().Service(ctx, control.NotifyService)
	if refusal, ok := errors.AsType[*control.Error](err); ok && refusal.Code == control.CodeUnknown {
		return errors.New("no alerts are set up; add `notify: [{url: URL}]` to a file in supervisor.d")
	} else if err != nil {
		return err
	}
	if service.Wanted != "up" {
		return errors.New("the service that sends alerts is stopped; start it with `hermes service start notify`")
	}
	// This waits for a service that has only just started.
	if service, err = s.supervisor().Do(ctx, control.NotifyService, control.Start, true); err != nil {
		return err
	}
	outcomes, err := notify.Test(ctx, service.PID)
	if err != nil {
		return fmt.Errorf("the service that sends alerts does not answer (%w); `hermesctl logs --service notify` may say why", err)
	}
	var failures []error
	for _, outcome := range outcomes {
		if outcome.Error == "" {
			fmt.Fprintln(s.out, "Sent to", outcome.To)
		} else {
			failures = append(failures, fmt.Errorf("cannot send to %s: %s", outcome.To, outcome.Error))
		}
	}
	return errors.Join(failures...)
}

func (s *session) serveAlerts(ctx context.Context) error {
	sender := notify.Sender{
		Problems: s.supervisor().Problems, Pace: notify.UsualPace(),
		Log: zerolog.New(zerolog.ConsoleWriter{Out: s.errOut, NoColor: true, PartsExclude: []string{zerolog.TimestampFieldName}}),
	}
	if json.Unmarshal([]byte(os.Getenv(control.NotifyVariable)), &sender.Receivers) != nil {
		return errors.New("the supervisor runs this command when its configuration has `notify:`")
	}
	if err := os.Unsetenv(control.NotifyVariable); err != nil { // A receiver's command gets no other's URL.
		return err
	}
	sender.Host, _ = os.Hostname() // It only labels the messages.
	if volume, err := s.volume(); err == nil {
		sender.Dir = paths.ServiceLogs(string(volume), control.NotifyService)
	}
	go func() {
		if err := sender.ServeTests(ctx); ctx.Err() == nil {
			sender.Log.Warn().Err(err).Msg("`hermes notify test` will not work")
		}
	}()
	sender.Log.Info().Int("receivers", len(sender.Receivers)).Msg("watching for problems")
	sender.Run(ctx)
	return nil
}
