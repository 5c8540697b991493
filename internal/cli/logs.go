package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/logs/history"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/parse"
	"hermes-supervisor/internal/text/suggest"
	"hermes-supervisor/internal/text/truncate"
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
	// These fail only for a flag that does not exist.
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
	if since := strings.TrimSpace(f.since); since != "" {
		q.Last = history.All
		if at, ok := history.ParseTime(since); ok {
			q.Since = at
		} else if ago, err := parse.Duration(since); err == nil {
			q.Since = now.Add(-ago)
		} else {
			return q, fmt.Errorf("--since %q is neither a duration such as 10m or 2d nor a time such as 2026-12-25T07:30:00Z", f.since)
		}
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

// checkChoice tidies the flags that choose a log, and refuses those that contradict each other.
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

func (f *logFlags) agentLog(p profiles.Profile) history.Source {
	return history.File(p.Name, filepath.Join(p.Home, "logs", f.file+".log"))
}

func (f *logFlags) everything(volume profiles.Volume) (sources []history.Source) {
	if f.file == "" {
		return history.Everything(string(volume))
	}
	names, _, _ := volume.List() // On an error the list still holds the default profile.
	for _, name := range names {
		if p, err := volume.Get(name); err == nil {
			sources = append(sources, f.agentLog(p))
		}
	}
	return sources
}

// logRoot returns the folder that has logs/ in it, and whether it is the data volume. With no
// volume, the services of s6 folders log to the run folder.
func (s *session) logRoot() (root profiles.Volume, isVolume bool, err error) {
	root, err = s.volume()
	if site, _ := s.site(); err == nil && (!site.LogsInRunDir || s.profileFlag != "") {
		return root, true, nil
	}
	runDir := string(paths.FindRunDir())
	if _, missing := os.Stat(paths.Logs(runDir)); missing != nil {
		return root, err == nil, err
	}
	return profiles.Volume(runDir), false, nil
}

func (s *session) oneLog(ctx context.Context, f logFlags, volume profiles.Volume) ([]history.Source, error) {
	if f.service != "" {
		source := history.Service(string(volume), f.service)
		if source.Exists() || f.follow {
			return []history.Source{source}, nil
		}
		names := s.logNames(ctx, volume)
		if !slices.Contains(names, f.service) {
			return nil, fmt.Errorf("no log of a service named %q%s", f.service, suggest.Hint(f.service, names))
		}
		return []history.Source{source}, nil
	}
	p, err := s.profile()
	if f.file != "" {
		return []history.Source{f.agentLog(p)}, err
	}
	return []history.Source{history.Gateway(string(volume), p.Name)}, err
}

// logNames returns the services that have a log and, if the supervisor answers, those that are silent so far.
func (s *session) logNames(ctx context.Context, volume profiles.Volume) (names []string) {
	for _, source := range history.Everything(string(volume)) {
		names = append(names, source.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if status, err := s.supervisor().Status(ctx); err == nil {
		for _, service := range status.Services {
			names = append(names, service.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *session) completeLogs(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	volume, _, err := s.logRoot()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return s.logNames(cmd.Context(), volume), cobra.ShellCompDirectiveNoFileComp
}

func (s *session) sayNoLog(f logFlags, volume profiles.Volume, sources []history.Source) {
	where := string(volume)
	if !f.all {
		where = sources[0].Path
	}
	if f.follow {
		where += "; waiting for the first line"
	}
	fmt.Fprintln(s.errOut, "hermes: nothing has been logged yet in", where)
}

type logPrinter struct {
	out                   *bufio.Writer
	json, named, terminal bool
	width                 int
}

func (p *logPrinter) print(lines []history.Line) error {
	encoder := json.NewEncoder(p.out)
	encoder.SetEscapeHTML(false)
	for _, line := range lines {
		if p.json {
			if err := encoder.Encode(line); err != nil {
				return err
			}
			continue
		}
		if p.named {
			p.width = max(p.width, len(line.Source))
			fmt.Fprintf(p.out, "%-*s | ", p.width, truncate.OneLine(line.Source))
		}
		if p.terminal {
			line.Raw = forTerminal(line.Raw)
		}
		_, _ = p.out.WriteString(line.Raw) // Flush reports the first error.
		_ = p.out.WriteByte('\n')
	}
	return p.out.Flush()
}

// forTerminal keeps a line's colours and tabs, and nothing else that a terminal would obey.
func forTerminal(text string) string {
	var safe strings.Builder
	reset := ""
	for text = strings.TrimSuffix(text, "\r"); text != ""; {
		n := history.ColourLength(text)
		switch {
		case n > 0:
			reset = "\x1b[0m"
			safe.WriteString(text[:n])
		case text[0] == '\t':
			n = 1
			safe.WriteByte('\t')
		default:
			if n = strings.IndexAny(text[1:], "\x1b\t") + 1; n == 0 {
				n = len(text)
			}
			safe.WriteString(truncate.OneLine(text[:n]))
		}
		text = text[n:]
	}
	return safe.String() + reset
}
