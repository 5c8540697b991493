package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/gateway/mcp"
)

// mcpConfig is the block that most MCP clients take.
type mcpConfig struct {
	Servers map[string]mcpCommand `json:"mcpServers"`
}

type mcpCommand struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

func newMCP(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve the profile's sandbox to an MCP client, over stdio",
		Long: `Serve the profile's sandbox to an MCP client, over standard input and output.

The tools are terminal, process, read_file, write_file, patch, search_files and ports. They go through
the profile's sandbox server, and carry on across a restart of it.`,
		Example: `  hermes -p coder mcp --print-config
  claude mcp add sandbox -- docker exec -i hermes hermes -p coder mcp`,
		Args: cobra.NoArgs,
	}
	task := cmd.Flags().String("task", "", "the task whose sandbox to use (default \"default\")")
	printConfig := cmd.Flags().Bool("print-config", false, "print the block for a client's configuration, and exit")
	container := cmd.Flags().String("container", "hermes", "this container's name, for --print-config")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *printConfig {
			return s.printMCPConfig(*container, *task)
		}
		service, err := s.sandbox(cmd.Context())
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, service.Close()) }()
		if isTerminal(s.in) {
			fmt.Fprintln(s.errOut, "Waiting for an MCP client on standard input. To set one up, run this with --print-config.")
		}
		return mcp.ServeStdio(cmd.Context(), service, *task, s.in, s.out)
	}
	return cmd
}

func (s *session) printMCPConfig(container, task string) error {
	p, err := s.profile()
	if err != nil {
		return err
	}
	args := []string{"exec", "-i", container}
	args = append(args, strings.Fields(s.advise("hermes -p "+p.Name+" mcp"))...)
	if task != "" {
		args = append(args, "--task", task)
	}
	return printJSON(s.out, mcpConfig{Servers: map[string]mcpCommand{"hermes-" + p.Name: {Command: "docker", Args: args}}})
}
