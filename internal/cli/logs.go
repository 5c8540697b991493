package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/logs/history"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/text/suggest"
)

const defaultLogLines = 50

// logFlags is the command line of `hermes logs`, as typed.
type logFlags struct {
	lines, since, level, grep, session, service, file string
	follow, all                                       bool
}

func newLogs(s *session) *cobra.Command {
	var f logFlags
	cmd := &cobra.Command{
		Use:   "logs",
		Short: "Show or follow the log of a gateway or a service",
		Long: `Show or follow the log of a gateway or a service.

It reads the files on the volume, archives included, so it works while the supervisor is down.`,
		Example: `  hermes -p coder logs -f
  hermes logs --since 1h --level warning
  hermes logs --service supervisor -n 200
  hermes logs --all --grep 'timed? ?out'
  hermes -p coder logs --file agent --session 20261225_073857_a1b2c3`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q: choose a log with -p PROFILE, --service NAME or --file agent|errors", args[0])
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&f.follow, "follow", "f", false, "keep printing new lines")
	flags.StringVarP(&f.lines, "lines", "n", "", "print the last `N` matching lines, or all (default 50; with --since, all)")
	flags.StringVar(&f.since, "since", "", "only lines since this `time`: 10m, 2d, 2026-12-25 or 2026-12-25T07:30:00Z")
	flags.StringVar(&f.level, "level", "", "only lines of this `level` or above: "+strings.Join(history.LevelNames(), ", "))
	flags.StringVar(&f.grep, "grep", "", "only lines that match this `regexp`")
	flags.StringVar(&f.session, "session", "", "only lines that carry this session `id`")
	flags.StringVar(&f.service, "service", "", "read the log of the service with this `name`, or of the supervisor")
	flags.StringVar(&f.file, "file", "", "read the agent's own log in the profile: `agent|errors`")
	flags.BoolVar(&f.all, "all", false, "merge all logs by time, naming each line's source")
	asJSON := jsonFlag(cmd)
	// Registration fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("level", cobra.FixedCompletions(history.LevelNames(), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("file", cobra.FixedCompletions(agentLogs(), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("service", s.completeLogs)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return s.showLogs(cmd.Context(), f, *asJSON) }
	return cmd
}

func agentLogs() []string { return []string{"agent", "errors"} }

func (s *session) showLogs(ctx context.Context, f logFlags, asJSON bool) error {
	query, err := f.query(time.Now())
	if err == nil {
		err = f.checkChoice(s.profileFlag)
	}
	if err != nil {
		return exitcode.With(exitcode.Usage, err)
	}
	volume, profiled, err := s.logRoot()
	if err != nil {
		return err
	}
	if f.all = f.all || (!profiled && f.service == "" && f.file == ""); f.all {
		query.Discover = func() []history.Source { return f.everything(volume) }
		query.Sources = query.Discover()
	} else if query.Sources, err = s.oneLog(ctx, f, volume); err != nil {
		return err
	}
	if !slices.ContainsFunc(query.Sources, history.Source.Exists) {
		s.sayNoLog(f, volume, query.Sources)
	}
	var unreadable error
	query.Warn = func(err error) {
		fmt.Fprintln(s.errOut, "hermes:", err)
		if gap := (*history.GapError)(nil); !errors.As(err, &gap) {
			unreadable = exitcode.Silently(exitcode.Failed)
		}
	}
	printer := logPrinter{out: bufio.NewWriterSize(s.out, 64<<10), json: asJSON, named: f.all, terminal: isTerminal(s.out)}
	for _, source := range query.Sources {
		printer.width = max(printer.width, len(source.Name))
	}
	if err := history.Read(ctx, query, printer.print); err != nil {
		return err
	}
	return unreadable
}

func (f *logFlags) query(now time.Time) (q history.Query, err error) {
	q = history.Query{Last: defaultLogLines, Follow: f.follow}
	q.Session = strings.TrimSpace(f.session)
	if q.Since, err = history.ParseMoment(f.since, now); err != nil {
		return q, fmt.Errorf("--since %w", err)
	} else if !q.Since.IsZero() {
		q.Last = history.All
	}
	if lines := strings.TrimSpace(f.lines); strings.EqualFold(lines, "all") {
		q.Last = history.All
	} else if lines != "" {
		if q.Last, err = strconv.Atoi(lines); err != nil || q.Last < 0 {
			return q, fmt.Errorf("-n %q is not a number of lines; give 0 or more, or all", f.lines)
		}
	}
	if f.level != "" {
		if q.Level, err = history.ParseLevel(f.level); err != nil {
			return q, err
		}
	}
	if f.grep != "" {
		if q.Grep, err = regexp.Compile(f.grep); err != nil {
			return q, fmt.Errorf("--grep: %w; put a backslash before a character that is meant as it is", err)
		}
	}
	return q, nil
}

// checkChoice normalises the flags that choose a log, and rejects those that contradict each other.
func (f *logFlags) checkChoice(profile string) error {
	f.service = strings.TrimSpace(f.service)
	f.file = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(f.file)), ".log")
	switch {
	case f.file != "" && !slices.Contains(agentLogs(), f.file):
		return fmt.Errorf("--file takes agent or errors, not %q%s", f.file, suggest.Hint(f.file, agentLogs()))
	case f.service != "" && (f.all || f.file != ""):
		return errors.New("--service names one log, so it cannot go with --all or --file")
	case f.all && profile != "":
		return errors.New("--all reads the logs of every profile, so it cannot go with -p")
	case strings.Contains(f.service, "/") || strings.HasPrefix(f.service, "."):
		return fmt.Errorf("%q is not the name of a service; see 'hermes service list'", f.service)
	}
	return nil
}
