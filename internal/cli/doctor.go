package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/admin/doctor"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/truncate"
)

func newDoctor(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, and say how to fix it",
		Long: `Check the supervisor, the volume, every profile, the ports, Docker and the services, and give the
fix for each thing that is wrong. It exits 1 when something is broken, and needs no running supervisor.`,
		Example: `  hermes doctor
  hermes doctor --fix
  hermes -p coder doctor --sandbox
  docker run --rm -v ~/.hermes:/opt/data -v /var/run/docker.sock:/var/run/docker.sock IMAGE doctor`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	fix := cmd.Flags().Bool("fix", false, "repair what is safe to repair")
	trial := cmd.Flags().Bool("sandbox", false, "also pass a file through the profile's sandbox, making that if need be")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := s.runDoctor(cmd.Context(), *fix, *trial)
		switch {
		case err != nil:
			return err
		case *asJSON:
			err = printJSON(s.out, report)
		default:
			s.printReport(report)
		}
		if err == nil && !report.Healthy {
			return exitcode.Silently(exitcode.Failed)
		}
		return err
	}
	cmd.AddCommand(newDoctorReach(s))
	return cmd
}

// newDoctorReach is what the supervisor runs as each agent.
func newDoctorReach(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "reach [OTHER_PROFILE...]", Short: "List what this agent can reach, and should not", Hidden: true, Example: "  hermesctl doctor reach coder",
		RunE: func(cmd *cobra.Command, others []string) error {
			reached, err := doctor.Reach(cmd.Context(), paths.FindRunDir(), others)
			for _, what := range reached {
				fmt.Fprintln(s.out, truncate.OneLine(what))
			}
			return err
		},
	}
}

func (s *session) runDoctor(ctx context.Context, fix, trial bool) (doctor.Report, error) {
	site, _ := s.site() // A broken configuration is one of the findings.
	options := doctor.Options{Volume: profiles.Volume(site.DataDir), RunDir: paths.FindRunDir(), App: site.App != "", Fix: fix}
	if trial || s.profileFlag != "" {
		profile, err := s.profile()
		if err != nil {
			return doctor.Report{}, err
		}
		if trial {
			options.Trial = &doctor.Trial{Profile: profile, Sandboxes: sandboxesOf(options.Volume, profile)}
			defer options.Trial.Sandboxes.Close()
		}
	}
	defer s.progress("Checking")()
	return doctor.Run(ctx, options)
}

func (s *session) printReport(report doctor.Report) {
	const lead = "%-9s%-12s"
	indent := fmt.Sprintf("\n"+lead, "", "")
	line := func(level string, c colour, check string, texts ...string) {
		start := strings.Replace(fmt.Sprintf(lead, level, check), level, s.paint(c, level), 1)
		fmt.Fprintln(s.out, start+strings.Join(mapped(texts, truncate.OneLine), indent))
	}
	for _, did := range report.Repaired {
		line("fixed", green, "", did)
	}
	colours := map[doctor.Level]colour{doctor.OK: green, doctor.Note: faint, doctor.Warning: yellow, doctor.Broken: red}
	// The worst findings come last, so that they stay visible on a terminal.
	for _, level := range []doctor.Level{doctor.OK, doctor.Note, doctor.Warning, doctor.Broken} {
		for _, f := range report.Findings {
			if f.Level == level {
				line(string(level), colours[level], f.Check, mapped(findingLines(f), s.advise)...)
			}
		}
	}
	fmt.Fprintf(s.out, "\n%s\n", verdict(report))
}

func findingLines(f doctor.Finding) []string {
	const most = 8
	lines := strings.Split(f.Message, "\n")
	if slices.ContainsFunc(f.Profiles, func(name string) bool { return !strings.Contains(f.Message+f.Fix, name) }) {
		listed := strings.Join(f.Profiles[:min(len(f.Profiles), most)], ", ")
		if more := len(f.Profiles) - most; more > 0 {
			listed += fmt.Sprintf(", and %d more", more)
		}
		lines = append(lines, "Profiles: "+listed)
	}
	if f.Fixable {
		return append(lines, "Fix (or use --fix): "+f.Fix)
	} else if f.Fix != "" {
		return append(lines, "Fix: "+f.Fix)
	}
	return lines
}

func verdict(report doctor.Report) string {
	found := map[doctor.Level]int{}
	for _, f := range report.Findings {
		found[f.Level]++
	}
	text := "Nothing is broken"
	if n := found[doctor.Broken]; n == 1 {
		text = "1 thing is broken"
	} else if n > 1 {
		text = fmt.Sprintf("%d things are broken", n)
	}
	if n := found[doctor.Warning]; n > 0 {
		text += fmt.Sprintf(", and %d may need a look", n)
	}
	return text + "."
}
