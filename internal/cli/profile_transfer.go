package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/profiles/export"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/truncate"
)

func newProfileExport(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export NAME",
		Short: "Save a profile and its workspaces as a .tar.gz",
		Example: `  docker exec hermes hermes profile export coder -o - > coder.tar.gz
  hermes profile export coder --with-secrets`,
		Args:              takes("NAME"),
		ValidArgsFunction: firstArg(s.completeProfiles),
	}
	output := cmd.Flags().StringP("output", "o", "", "the file, or - for standard output (default: a new file in the volume's profile-exports/)")
	_ = cmd.RegisterFlagCompletionFunc("output", completeFiles) // Fails only for a flag that does not exist.
	var include profileops.Include
	cmd.Flags().BoolVar(&include.Secrets, "with-secrets", false, "include .env, auth.json and terminal.credential_files")
	cmd.Flags().BoolVar(&include.Checkpoints, "with-checkpoints", false, "include the files of the sandboxes' checkpoints")
	cmd.RunE = s.withOps(func(ctx context.Context, ops *profileops.Ops, args []string) error {
		p, err := s.namedProfile(args)
		if err == nil && *output == "" {
			*output, err = ops.ExportPath(p)
		}
		if err != nil {
			return err
		}
		var report export.Report
		messages, where := s.out, *output
		done := s.progress("Exporting " + p.Name)
		defer done()
		switch {
		case *output != "-" && *output != "/dev/stdout":
			report, err = ops.ExportFile(ctx, p, *output, include)
		case isTerminal(s.out):
			return exitcode.Errorf(exitcode.Usage, "a terminal would garble the archive; redirect the output, and run docker exec without -t")
		default:
			messages, where = s.errOut, "standard output"
			report, err = ops.Export(ctx, p, s.out, include)
		}
		if done(); err == nil {
			fmt.Fprintf(messages, "Exported profile %s to %s (%s)\n", p.Name, where, contents(report))
			printLeftOut(messages, report)
		}
		return err
	})
	return cmd
}

func newProfileImport(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE|-",
		Short: "Make a profile from an export; its gateway stays down",
		Example: `  docker exec -i hermes hermes profile import - < coder.tar.gz
  hermes profile import /opt/data/profile-exports/default-20261225-073857.tar.gz --name copy`,
		Args:              takes("FILE"),
		ValidArgsFunction: firstArg(completeFiles),
	}
	name := cmd.Flags().String("name", "", "the new profile's name (default: the one in the archive)")
	cmd.RunE = s.withOps(func(ctx context.Context, ops *profileops.Ops, args []string) error {
		in, err := s.openArchive(args[0])
		if err != nil {
			return err
		}
		defer in.Close()
		// The copy through a pipe lets an interrupt end a read from a stalled sender.
		r, w := io.Pipe()
		defer r.Close()
		defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
		go func() {
			_, err := io.Copy(w, in)
			w.CloseWithError(err)
		}()
		done := s.progress("Importing " + args[0])
		p, report, err := ops.Import(ctx, r, *name)
		if done(); err == nil {
			s.printNewProfile("Imported", p, report)
		}
		return err
	})
	return cmd
}

func (s *session) openArchive(path string) (io.ReadCloser, error) {
	if path == "-" {
		if isTerminal(s.in) {
			return nil, exitcode.Errorf(exitcode.Usage, "standard input is a terminal; redirect the archive into it, and run docker exec with -i but without -t")
		}
		return io.NopCloser(s.in), nil
	}
	f, err := safefile.OpenFile(path, os.O_RDONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("%w; for a file on the host, run: docker exec -i CONTAINER hermes profile import - < FILE", err)
	}
	return f, nil
}

func (s *session) printNewProfile(verb string, p profiles.Profile, report export.Report) {
	fmt.Fprintf(s.out, "%s profile %s in %s (%s)\n", verb, p.Name, p.Home, contents(report))
	printLeftOut(s.out, report)
	s.printStartHint(p)
}

func contents(report export.Report) string {
	noun := "files"
	if report.Files == 1 {
		noun = "file"
	}
	return fmt.Sprintf("%d %s, %s", report.Files, noun, units.HumanSizeWithPrecision(float64(report.Bytes), 3))
}

// printLeftOut lists the files that an export or import skipped, on one line for each reason.
func printLeftOut(w io.Writer, report export.Report) {
	const most = 12
	var reasons []string
	paths := map[string][]string{}
	for _, o := range report.LeftOut {
		if paths[o.Reason] == nil {
			reasons = append(reasons, o.Reason)
		}
		paths[o.Reason] = append(paths[o.Reason], o.Path)
	}
	for _, reason := range reasons {
		listed := paths[reason]
		if len(listed) > most {
			listed = append(listed[:most], fmt.Sprintf("and %d more", len(listed)-most))
		}
		fmt.Fprintf(w, "Left out (%s): %s\n", reason, truncate.OneLine(strings.Join(listed, ", ")))
	}
}
