package cli

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/metrics"
	"hermes-supervisor/internal/gateway"
	"hermes-supervisor/internal/sys/exitcode"
)

func newMetrics(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "metrics",
		Short: "Print or serve metrics for Prometheus",
		Long: `Print the metrics of every service and gateway in Prometheus's text format.

With --listen it serves them at /metrics instead, with no sign-in. The supervisor runs that as the
service "metrics" when HERMES_METRICS_ADDR is set. The dashboard has them at /metrics too.`,
		Example: `  hermes metrics | grep restarts
  docker run -d -p 127.0.0.1:9120:9120 -e HERMES_METRICS_ADDR=:9120 IMAGE`,
		Args: cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", "", "serve them on this `address`, such as :9120")
	ready := notifyFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		collector := s.newCollector()
		if cmd.Flags().Changed("listen") {
			return s.serveMetrics(cmd.Context(), collector, *listen, ready)
		}
		text, err := collector.Text(cmd.Context())
		if err == nil {
			_, err = s.out.Write(text)
		}
		return err
	}
	return cmd
}

func (s *session) serveMetrics(ctx context.Context, collector *metrics.Collector, typed string, ready func()) error {
	address, err := metrics.ParseAddress(typed)
	if err != nil {
		return exitcode.With(exitcode.BadConfig, err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("cannot serve the metrics: %w; check %s", err, metrics.AddressVariable)
	}
	log := gateway.NewLogger(s.errOut)
	log.Info().Str("address", address).Msg("serving the metrics")
	ready()
	return collector.Serve(ctx, listener)
}

// notifyFlag adds --notify-fd to a server's command, and returns what to call once it listens.
func notifyFlag(cmd *cobra.Command) (ready func()) {
	fd := cmd.Flags().Uint("notify-fd", 0, "write a newline to this descriptor once it listens")
	return func() {
		if *fd > 2 {
			notify := os.NewFile(uintptr(*fd), "notify")
			fmt.Fprintln(notify)
			notify.Close()
		}
	}
}
