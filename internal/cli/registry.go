package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sandbox/backend/driver"
)

const passwordIsRead = "the password is read from a prompt or standard input, because a command line shows in ps and in your shell's history"

func newRegistry(s *session) *cobra.Command {
	return group("registry", "Log in to the private registries that sandbox images come from", newRegistryLogin(s), newRegistryLogout(s), newRegistryList(s))
}

// onRegistries runs a command on the logins of the chosen profile.
func (s *session) onRegistries(run func(context.Context, driver.Registries, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		volume, err := s.volume()
		if err != nil {
			return err
		}
		p, err := s.profile()
		if err != nil && s.profileFlag != "" && cmd.Name() == "login" { // To `docker login`, -p is the password.
			return errors.New("-p names no profile (see `hermes profile list`); " + passwordIsRead)
		} else if err != nil {
			return err
		}
		return backend.WithRegistries(cmd.Context(), backend.Profile{Volume: string(volume), Name: p.Name, Home: p.Home}, func(r driver.Registries) error {
			return run(cmd.Context(), r, args)
		})
	}
}

func newRegistryLogin(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login REGISTRY --username NAME",
		Short: "Check a password or token with the registry, and save it",
		Long: `Check a password or token with the registry, and save it. It is read from a hidden prompt or from standard input.

A login of the default profile serves every profile that has none of its own for that registry.`,
		Example: `  docker exec -it hermes hermes registry login registry.example.com -u kim
  docker exec -i hermes hermes -p coder registry login ghcr.io -u kim < token.txt`,
	}
	user := cmd.Flags().StringP("username", "u", "", "the account at the registry")
	cmd.Flags().Bool("password-stdin", false, "changes nothing; accepted as docker login accepts it")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 1 || strings.Contains(*user, ":"):
			return errors.New("give only the REGISTRY and the user's name: " + passwordIsRead)
		case len(args) == 1 && strings.TrimSpace(*user) == "":
			return errors.New("missing --username")
		}
		return takes("REGISTRY")(cmd, args)
	}
	cmd.RunE = s.onRegistries(func(ctx context.Context, registries driver.Registries, args []string) error {
		password, err := s.readSecret(ctx, "the password")
		if err != nil {
			return err
		}
		if password = strings.TrimSpace(password); password == "" {
			return errors.New("no password was given, so nothing changed; with docker exec, pass -it for a prompt or -i for a pipe")
		}
		login, err := registries.Login(ctx, args[0], strings.TrimSpace(*user), password)
		if err == nil {
			fmt.Fprintf(s.out, "Logged in to %s as %s, and saved that in %s\n", login.Registry, login.User, login.File)
		}
		return err
	})
	return cmd
}

func newRegistryLogout(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "logout REGISTRY", Short: "Remove a saved login", Example: "  hermes registry logout ghcr.io", Args: takes("REGISTRY"),
		RunE: s.onRegistries(func(_ context.Context, registries driver.Registries, args []string) error {
			login, found, err := registries.Logout(args[0])
			if err == nil {
				s.printRemoval(login.Registry, login.File, found)
			}
			return err
		}),
	}
}

func newRegistryList(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the logins that a profile pulls with, never their passwords",
		Example: "  hermes -p coder registry list", Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = s.onRegistries(func(_ context.Context, registries driver.Registries, _ []string) error {
		logins, err := registries.Logins()
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(s.out, map[string][]driver.Login{"logins": logins})
		}
		var rows [][]string
		for _, login := range logins {
			rows = append(rows, []string{login.Registry, login.User, login.File})
		}
		s.printTable([]string{"REGISTRY", "USER", "FILE"}, rows)
		return nil
	})
	return cmd
}
