package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/text/parse"
	"hermes-supervisor/internal/text/truncate"
)

// actionsAtOnce bounds the requests of one command, well below what the supervisor accepts.
const actionsAtOnce = 128

func newService(s *session) *cobra.Command {
	cmd := group("service", "Start, stop and inspect any service",
		newServiceList(s), newServiceStatus(s), newServiceSignal(s), newServiceReload(s),
		newServiceAction(s, control.Start, "Start services, and what they need"),
		newServiceAction(s, control.Stop, "Stop services, after those that need them"),
		newServiceAction(s, control.Restart, "Stop services and start them again"),
	)
	cmd.Example = "  hermes service list\n  hermes service restart web worker\n  hermes service signal web HUP"
	return cmd
}

func newServiceList(s *session) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the services", Args: cobra.NoArgs, Example: "  hermes service list --json"}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := s.supervisor().Status(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(s.out, serviceList{status.Services})
		}
		s.printServices(cmd.Context(), status.Services)
		return nil
	}
	return cmd
}

type serviceList struct {
	Services []control.Service `json:"services"`
}

func newServiceStatus(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "status [NAME…]", Short: "Show services in detail; exits 3 when one is not running",
		Example: "  hermes service status web\n  hermes service status web --json", ValidArgsFunction: s.completeServices,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if len(names) == 0 {
			return s.showStatus(cmd.Context(), *asJSON)
		}
		var all []control.Service
		for _, name := range names {
			service, err := s.supervisor().Service(cmd.Context(), name)
			if err != nil {
				return err
			}
			all = append(all, service)
		}
		var err error
		switch {
		case *asJSON && len(all) == 1:
			err = printJSON(s.out, all[0])
		case *asJSON:
			err = printJSON(s.out, serviceList{all})
		default:
			for i, service := range all {
				if i > 0 {
					fmt.Fprintln(s.out)
				}
				s.printDetails(s.serviceDetails(service))
			}
		}
		return errors.Join(err, requireRunning(all...))
	}
	return cmd
}

func requireRunning(services ...control.Service) error {
	for _, service := range services {
		if service.State != "running" && service.State != "scheduled" && service.ServedBy == "" {
			return exitcode.Silently(exitcode.NotRunning)
		}
	}
	return nil
}

func newServiceAction(s *session, action control.Action, short string) *cobra.Command {
	cmd := &cobra.Command{
		Use: string(action) + " NAME…", Short: short, ValidArgsFunction: s.completeServices,
		Example: fmt.Sprintf("  hermes service %[1]s web\n  hermes service %[1]s --no-wait web worker", action),
		Args: func(_ *cobra.Command, names []string) error {
			if len(names) == 0 {
				return fmt.Errorf("name the services to %s; `hermes service list` shows them", action)
			}
			return nil
		},
	}
	noWait := noWaitFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		// A mistyped name should not leave half of the command done.
		if len(names) > 1 {
			for _, name := range names {
				if _, err := s.supervisor().Service(cmd.Context(), name); err != nil {
					return err
				}
			}
		}
		return s.act(cmd.Context(), action, names, !*noWait)
	}
	return cmd
}

func noWaitFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("no-wait", false, "return at once, without waiting for the result")
}

// act asks for an action on services side by side, and reports on each in the order given.
func (s *session) act(ctx context.Context, action control.Action, names []string, wait bool) error {
	results, failures := make([]control.Service, len(names)), make([]error, len(names))
	slots, supervisor := make(chan struct{}, actionsAtOnce), s.supervisor()
	var all sync.WaitGroup
	var finished atomic.Int64
	done := s.changingProgress(func() string {
		if len(names) == 1 {
			return fmt.Sprintf("Waiting for %s to %s", names[0], action)
		}
		return fmt.Sprintf("Waiting for %d of %d services to %s", int64(len(names))-finished.Load(), len(names), action)
	})
	for i, name := range names {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			results[i], failures[i] = supervisor.Do(ctx, name, action, wait)
			finished.Add(1)
		})
	}
	all.Wait()
	done()
	for i, service := range results {
		if refusal, ok := errors.AsType[*control.Error](failures[i]); ok && len(refusal.Log) > 0 {
			failures[i] = fmt.Errorf("%w\nIts last lines:\n  %s", refusal, strings.Join(mapped(refusal.Log, truncate.OneLine), "\n  "))
		} else if failures[i] == nil {
			fmt.Fprintf(s.out, "%s is %s\n", service.Name, s.stateAndPID(service))
		}
	}
	return errors.Join(failures...)
}

func mapped(texts []string, change func(string) string) []string {
	changed := make([]string, len(texts))
	for i, text := range texts {
		changed[i] = change(text)
	}
	return changed
}

func newServiceSignal(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "signal NAME SIGNAL", Short: "Send a signal to a service's main process", Args: takes("NAME", "SIGNAL"),
		Example: "  hermes service signal web HUP",
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return s.completeServices(cmd, args, typed)
			}
			return []string{"HUP", "INT", "QUIT", "KILL", "USR1", "USR2", "TERM", "STOP", "CONT"}, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			signal, err := parse.Signal(args[1])
			if err != nil {
				return exitcode.With(exitcode.Usage, err)
			}
			service, err := s.supervisor().Signal(cmd.Context(), args[0], args[1])
			if err == nil {
				fmt.Fprintf(s.out, "Sent %s to %s (pid %d)\n", parse.SignalName(signal), service.Name, service.PID)
			}
			return err
		},
	}
}

func newServiceReload(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "reload", Short: "Apply the supervisor's configuration now", Args: cobra.NoArgs, Example: "  hermes service reload",
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := s.supervisor().Reload(cmd.Context())
			if err == nil {
				fmt.Fprintln(s.out, "The configuration is applied.")
			}
			return err
		},
	}
}

func (s *session) completeServices(cmd *cobra.Command, given []string, _ string) ([]string, cobra.ShellCompDirective) {
	status, err := s.supervisor().Status(cmd.Context())
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	var names []string
	for _, service := range status.Services {
		if !slices.Contains(given, service.Name) {
			names = append(names, service.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
