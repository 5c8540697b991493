package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/truncate"
)

func newGateway(s *session) *cobra.Command {
	cmd := group("gateway", "Start, stop and inspect a profile's gateway",
		newGatewayAction(s, control.Start, "Start the gateway, now and at every boot"),
		newGatewayAction(s, control.Stop, "Stop the gateway, and keep it down at later boots"),
		newGatewayAction(s, control.Restart, "Stop the gateway and start it again"),
		newGatewayStatus(s),
		newGatewayRun(s),
	)
	acceptAgentFlags(cmd)
	cmd.Example = "  hermes -p coder gateway start\n  hermes -p coder gateway status\n  hermes gateway restart --all"
	return cmd
}

func newGatewayAction(s *session, action control.Action, short string) *cobra.Command {
	cmd := &cobra.Command{
		Use: string(action), Short: short, Args: cobra.NoArgs,
		Example: fmt.Sprintf("  hermes -p coder gateway %[1]s\n  hermes gateway %[1]s --all", action),
	}
	help := "every profile's gateway"
	if action == control.Restart {
		help = "every gateway that is wanted up; stopped ones stay down"
	}
	all, noWait := cmd.Flags().Bool("all", false, help), noWaitFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*all {
			profile, err := s.profile()
			if err != nil {
				return err
			}
			return s.act(cmd.Context(), action, []string{paths.GatewayService(profile.Name)}, !*noWait)
		}
		if s.profileFlag != "" {
			return exitcode.Errorf(exitcode.Usage, "use either -p or --all")
		}
		if err := s.supervisor().ScanProfiles(cmd.Context()); err != nil {
			return err
		}
		status, err := s.supervisor().Status(cmd.Context())
		if err != nil {
			return err
		}
		var names []string
		for _, service := range status.Services {
			if service.Profile != "" && service.ProfilePaused && action == control.Start {
				fmt.Fprintf(s.out, "%s stays down: its profile is paused\n", service.Name)
			} else if service.Profile != "" && (action != control.Restart || service.Wanted == "up") {
				names = append(names, service.Name)
			}
		}
		if len(names) == 0 {
			fmt.Fprintf(s.out, "There is no gateway to %s.\n", action)
		}
		return s.act(cmd.Context(), action, names, !*noWait)
	}
	return cmd
}

// gatewayStatus is the supervisor's view of a gateway, and what a running one says of itself.
type gatewayStatus struct {
	control.Service
	Manager       string `json:"manager"`
	GatewayState  string `json:"gateway_state,omitempty"`
	GatewayReason string `json:"gateway_reason,omitempty"`
}

func newGatewayStatus(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show the gateway; exits 3 when it is not running", Args: cobra.NoArgs,
		Example: "  hermes -p coder gateway status\n  hermes -p coder gateway status --json",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		profile, err := s.profile()
		if err != nil {
			return err
		}
		service, err := s.supervisor().Service(cmd.Context(), paths.GatewayService(profile.Name))
		if refusal, ok := errors.AsType[*control.Error](err); errors.Is(err, control.ErrDown) || (ok && refusal.Code == control.CodeStandby) {
			return exitcode.With(exitcode.NotRunning, err)
		} else if err != nil {
			return err
		}
		status := gatewayStatus{Service: service, Manager: control.Manager}
		if said, err := profile.ReadState(); err == nil && (service.PID != 0 || said.Gateway == profiles.StartupFailed) {
			status.GatewayState, status.GatewayReason = said.Gateway, said.Reason
		}
		if *asJSON {
			return errors.Join(printJSON(s.out, status), requireRunning(service))
		}
		details := append([]detail{{"Manager", status.Manager}, {"Profile", profile.Name}}, s.serviceDetails(service)...)
		if said := status.GatewayState; status.GatewayReason != "" {
			details = append(details, detail{"It says", s.paint(stateColour(said), truncate.OneLine(said)) + ": " + truncate.OneLine(status.GatewayReason)})
		} else if said != "" && said != service.State {
			details = append(details, detail{"It says", truncate.OneLine(said)})
		}
		s.printDetails(details)
		return requireRunning(service)
	}
	return cmd
}
