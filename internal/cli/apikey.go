package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/gateway"
	"hermes-supervisor/internal/gateway/oneport"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/parse"
)

const usualAPIPort = "8640"

// apiKey is what `api-key create --json` prints.
type apiKey struct {
	Profile string `json:"profile"`
	Key     string `json:"key"`
	URL     string `json:"url"`
	MCPURL  string `json:"mcp_url"`
}

// mcpHTTPConfig is mcpConfig for a server that is reached over HTTP.
type mcpHTTPConfig struct {
	Servers map[string]mcpEndpoint `json:"mcpServers"`
}

type mcpEndpoint struct {
	Type    string            `json:"type"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
}

func newAPIKey(s *session) *cobra.Command {
	return group("api-key", "Make and revoke a profile's key for the port that all profiles share", newAPIKeyCreate(s), newAPIKeyRevoke(s), newAPIServe(s))
}

func newAPIKeyCreate(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Make the profile's key, and print an MCP client's configuration",
		Long: `Make the profile's key for the port in HERMES_API_ADDR, and print an MCP client's configuration.

A profile has one key, so an earlier one stops working. Only its hash is kept: it cannot be shown again.`,
		Example: `  hermes -p coder api-key create > .mcp.json
  hermes -p coder api-key create --url https://agents.example.com --json`,
		Args: cobra.NoArgs,
	}
	typedURL := cmd.Flags().String("url", "", "the port's `address` as clients see it (default: http://127.0.0.1:PORT)")
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only the key")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		base, err := apiURL(*typedURL, os.Getenv(oneport.AddressVariable))
		if err != nil {
			return exitcode.With(exitcode.Usage, err)
		}
		p, err := s.profile()
		if err != nil {
			return err
		}
		key, replaced, err := oneport.CreateKey(p)
		if err != nil {
			return err
		}
		base += oneport.Prefix(p.Name)
		made := apiKey{Profile: p.Name, Key: key, URL: base, MCPURL: base + "/mcp"}
		if replaced {
			fmt.Fprintf(s.errOut, "The earlier key of %s no longer works.\n", p.Name)
		}
		if *typedURL == "" && strings.TrimSpace(os.Getenv(oneport.AddressVariable)) == "" {
			fmt.Fprintf(s.errOut, "Nothing takes this key until the container is run with: -e %s=:%s -p 127.0.0.1:%[2]s:%[2]s\n", oneport.AddressVariable, usualAPIPort)
		}
		switch {
		case *asJSON:
			return printJSON(s.out, made)
		case *quiet:
			_, err := fmt.Fprintln(s.out, key)
			return err
		}
		fmt.Fprintf(s.errOut, "The key is shown only now. It also opens the HTTP API, at %s/v1/\n", made.URL)
		return printJSON(s.out, mcpHTTPConfig{Servers: map[string]mcpEndpoint{
			"hermes-" + p.Name: {Type: "http", URL: made.MCPURL, Headers: map[string]string{"Authorization": "Bearer " + key}},
		}})
	}
	return cmd
}

// apiURL returns where clients find the port: as typed, or else as it is on the host when published under its own number.
func apiURL(typed, listen string) (string, error) {
	if typed = strings.TrimSpace(typed); typed != "" {
		u, err := url.Parse(typed)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(typed, "?#") {
			return "", fmt.Errorf("--url: %.80q is not an address such as https://agents.example.com or http://127.0.0.1:18640", typed)
		}
		return strings.TrimRight(u.String(), "/"), nil
	}
	address, _ := parse.ListenAddress(listen) // The service reports a wrong one.
	host, port, _ := net.SplitHostPort(address)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, cmp.Or(port, usualAPIPort)), nil
}

func newAPIKeyRevoke(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "revoke", Short: "Refuse the profile's key from now on", Example: "  hermes -p coder api-key revoke", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			p, err := s.profile()
			if err != nil {
				return err
			}
			found, err := oneport.RevokeKey(p)
			if found {
				fmt.Fprintf(s.out, "Revoked the key of %s\n", p.Name)
			} else if err == nil {
				fmt.Fprintf(s.out, "%s has no key; nothing changed\n", p.Name)
			}
			return err
		},
	}
}

func newAPIServe(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve ADDRESS", Short: "Serve every profile's API, as the service hermes-api does",
		Example: "  hermesctl api-key serve 127.0.0.1:8640", Args: takes("ADDRESS"), Hidden: true,
	}
	ready := notifyFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		address, ok := parse.ListenAddress(args[0])
		if !ok {
			return exitcode.Errorf(exitcode.BadConfig, "%.80q is not an address for the API; set %s to one like :%s", args[0], oneport.AddressVariable, usualAPIPort)
		}
		volume, err := s.volume()
		if err != nil {
			return exitcode.With(exitcode.BadConfig, err)
		}
		listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", address)
		if err != nil {
			return fmt.Errorf("cannot serve the API: %w; check %s", err, oneport.AddressVariable)
		}
		log := gateway.NewLogger(s.errOut)
		log.Info().Str("address", address).Msg("serving every profile's API")
		ready()
		await := func(ctx context.Context, p profiles.Profile) (bool, error) {
			return sandboxesOf(volume, p).HasServer(ctx)
		}
		return oneport.Server{Volume: volume, RunDir: paths.FindRunDir(), Await: await}.Serve(cmd.Context(), listener)
	}
	return cmd
}
