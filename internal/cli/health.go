package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/text/truncate"
)

// healthTimeout is shorter than the image's HEALTHCHECK timeout, so that the reason gets recorded.
const healthTimeout = 4 * time.Second

func newHealth(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "health", Short: "Exit 0 when all that is wanted up is up and healthy", Args: cobra.NoArgs,
		Example: "  hermes health",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), healthTimeout)
		defer cancel()
		health, err := s.supervisor().Health(ctx)
		switch {
		case err != nil:
			return err
		case *asJSON:
			err = printJSON(s.out, health)
		case health.Healthy:
			fmt.Fprintln(s.out, s.paint(green, "healthy"))
		default:
			fmt.Fprintf(s.out, "%s\n  %s\n", s.paint(red, "unhealthy"), strings.Join(mapped(health.Problems, truncate.OneLine), "\n  "))
		}
		if err == nil && !health.Healthy {
			return exitcode.Silently(exitcode.Failed)
		}
		return err
	}
	return cmd
}
