package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"hermes-supervisor/internal/logs/history"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/suggest"
)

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

// logNames returns the services that have a log and, if the supervisor answers, those that have logged
// nothing yet.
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
