package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/cli/sandboxcmd"
	"hermes-supervisor/internal/sandbox"
)

// portArgument takes one argument, and stores it in port.
func portArgument(port *int) cobra.PositionalArgs {
	return cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) (err error) {
		*port, err = sandbox.ParsePort(args[0])
		return err
	})
}

func newSandboxPorts(s *session) *cobra.Command {
	var task string
	cmd := &cobra.Command{
		Use: "ports", Short: "List the TCP ports that listen in a task's sandbox", Args: cobra.NoArgs,
		Example: "  hermes -p coder sandbox ports\n  hermes sandbox ports --task review --json",
	}
	taskFlag(cmd, &task)
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		ports, err := service.Ports(ctx, task)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(s.out, ports)
		case len(ports) == 0:
			fmt.Fprintln(s.out, s.advise("Nothing listens. Start a server with `hermes sandbox exec --background`."))
			return nil
		}
		links, err := service.Links(ctx)
		var rows [][]string
		for _, port := range ports {
			process, newest := "-", "-"
			if port.PID != 0 {
				process = fmt.Sprintf("%s (%d)", port.Process, port.PID)
			}
			for _, link := range links {
				if link.Task == task && link.Port == port.Port {
					newest = link.URL
				}
			}
			rows = append(rows, []string{strconv.Itoa(port.Port), strings.Join(port.Addresses, ", "), process, newest})
		}
		s.printTable([]string{"PORT", "ADDRESS", "PROCESS", "LINK"}, rows)
		return err
	})
	return cmd
}

func newSandboxConnect(s *session) *cobra.Command {
	var to sandbox.Endpoint
	cmd := &cobra.Command{
		Use: "connect PORT", Short: "Join standard input and output to a TCP port in the sandbox", Args: portArgument(&to.Port),
		Long: `Join standard input and output to a TCP port in the sandbox, as nc does. The end of the input is passed on,
and it exits when the port has ended its output. The exit code is 125 if nothing listens or the connection breaks.`,
		Example: `  printf 'PING\r\n' | hermes sandbox connect 6379
  hermes sandbox connect --task review 9000 < data.bin`,
	}
	taskFlag(cmd, &to.Task)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		return s.commandEnded(sandbox.Result{}, service.ConnectPort(ctx, to, s.in, s.commandStreams().Stdout))
	})
	return cmd
}

func newSandboxExpose(s *session) *cobra.Command {
	var to sandbox.Endpoint
	life := new(sandbox.DefaultLinkLife)
	cmd := &cobra.Command{
		Use: "expose PORT", Short: "Print a link that opens a port of the sandbox in a browser",
		Long: `Print a new link that opens a port of the sandbox in a browser. Anyone who has it, and can reach
the API's TCP port, gets in until it expires or is revoked.`,
		Example: "  hermes -p coder sandbox expose 5173\n  hermes sandbox expose 8000 --task review --for 10m",
		Args: cobra.MatchAll(portArgument(&to.Port), func(*cobra.Command, []string) error {
			if *life < time.Second || *life > sandbox.MaxLinkLife {
				return errors.New("every link expires: --for takes from 1s to 30d")
			}
			return nil
		}),
	}
	taskFlag(cmd, &to.Task)
	cmd.Flags().Var(sandboxcmd.Duration(&life), "for", "how long the link lasts, up to 30d")
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		link, err := service.Expose(ctx, to, *life)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(s.out, link)
		}
		fmt.Fprintln(s.out, link.URL)
		return nil
	})
	return cmd
}

func newSandboxUnexpose(s *session) *cobra.Command {
	var which sandbox.LinkFilter
	cmd := &cobra.Command{
		Use: "unexpose PORT|LINK", Short: "Revoke a port's links, or one link, and close their connections",
		Example: "  hermes -p coder sandbox unexpose 5173\n  hermes sandbox unexpose --task review --all",
		Args: func(_ *cobra.Command, args []string) (err error) {
			switch {
			case which.All && len(args) == 0:
			case which.All || len(args) != 1:
				err = errors.New("name one port or one link, or give --all")
			default:
				which, err = sandbox.ParseLinkFilter(which.Task, args[0])
			}
			return err
		},
	}
	taskFlag(cmd, &which.Task)
	cmd.Flags().BoolVar(&which.All, "all", false, "revoke all of the task's links")
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		revoked, err := service.Unexpose(ctx, which)
		for _, link := range revoked {
			fmt.Fprintf(s.out, "Revoked %s (port %d of task %q).\n", link.URL, link.Port, link.Task)
		}
		return err
	})
	return cmd
}

func newSandboxLinks(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "links", Short: "List the profile's preview links", Args: cobra.NoArgs,
		Example: "  hermes -p coder sandbox links\n  hermes sandbox links --json",
	}
	task := cmd.Flags().String("task", "", "only this task's")
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, _ []string) error {
		links, err := service.Links(ctx)
		links = slices.DeleteFunc(links, func(link sandbox.Link) bool { return *task != "" && link.Task != *task })
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(s.out, links)
		case len(links) == 0:
			fmt.Fprintln(s.out, s.advise("No links. `hermes sandbox expose PORT` makes one."))
			return nil
		}
		var rows [][]string
		for _, link := range links {
			rows = append(rows, []string{link.Task, strconv.Itoa(link.Port), time.Until(link.ExpiresAt).Round(time.Second).String(), link.URL})
		}
		s.printTable([]string{"TASK", "PORT", "EXPIRES IN", "LINK"}, rows)
		return nil
	})
	return cmd
}
