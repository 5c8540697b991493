package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sys/exitcode"
)

func newSandboxCopy(s *session) *cobra.Command {
	var task string
	cmd := &cobra.Command{
		Use: "cp SRC DST", Short: "Copy a file or folder into or out of the sandbox",
		Long: `Copy a file or folder into or out of the sandbox. The sandbox's side starts with ':', and a
relative path there starts at the shell's folder. The other side is a path in this container, or '-'
for a tar stream, which is how files reach the host.

If DST is a folder, SRC goes into it; otherwise the copy is named DST. "SRC/." copies a folder's contents.`,
		Example: `  hermes sandbox cp /opt/data/notes.txt :
  hermes sandbox cp :app/dist /opt/data/site
  tar -c src | docker exec -i hermes hermes sandbox cp - :app
  docker exec hermes hermes sandbox cp :app/dist - | tar -x`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || strings.HasPrefix(args[0], ":") == strings.HasPrefix(args[1], ":") || args[0] == "" || args[1] == "" {
				return errors.New("give a source and a destination, and start the one in the sandbox with ':'")
			}
			return nil
		},
	}
	taskFlag(cmd, &task)
	cmd.ValidArgsFunction = completeFiles
	cmd.RunE = s.withSandbox(func(ctx context.Context, service sandbox.Service, args []string) error {
		defer s.progress("Copying")()
		source, out := strings.CutPrefix(args[0], ":")
		here := source
		if out {
			here = args[1]
		}
		if err := s.checkCopyPath(here); err != nil {
			return err
		}
		switch {
		case out && args[1] == "-" && isTerminal(s.out):
			return exitcode.Errorf(exitcode.Usage, "not writing a tar stream to a terminal; redirect it, and use `docker exec` without -t")
		case out && args[1] == "-":
			return service.ReadTar(ctx, sandbox.Path{Task: task, Path: source}, s.out)
		case out:
			return sandbox.CopyOut(ctx, service, sandbox.Path{Task: task, Path: source}, args[1])
		}
		destination := sandbox.Path{Task: task, Path: args[1][1:]}
		if source == "-" {
			return sandbox.CopyTarIn(ctx, service, s.in, destination)
		}
		return sandbox.CopyIn(ctx, service, source, destination)
	})
	return cmd
}

// checkCopyPath rejects a path on which a symbolic link in a workspace could redirect the copy to a file such
// as .env.
func (s *session) checkCopyPath(path string) error {
	if path == "-" {
		return nil
	}
	volume, err := s.volume()
	if err != nil {
		return err
	}
	profile, err := s.profile()
	if err != nil {
		return err
	}
	return backend.CheckPath(sandboxOwner(volume, profile), path)
}
