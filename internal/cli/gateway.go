package cli

import "github.com/spf13/cobra"

func newGateway(_ *session) *cobra.Command {
	return group("gateway", "Start, stop and inspect a profile's gateway")
}
