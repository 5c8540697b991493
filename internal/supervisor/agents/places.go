package agents

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"hermes-supervisor/internal/sys/paths"
)

// resolve returns a path with no link in it. The end of the path need not exist.
func resolve(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if parent := filepath.Dir(path); err != nil && parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return resolved
}

// expand resolves the absolute paths in a list, and adds what each * stands for.
func expand(patterns []string) (resolved []string) {
	for _, pattern := range patterns {
		if !filepath.IsAbs(pattern) {
			continue
		}
		resolved = append(resolved, resolve(pattern))
		if strings.Contains(pattern, "*") {
			matches, _ := filepath.Glob(pattern) // A malformed pattern is a plain path.
			for _, match := range matches {
				resolved = append(resolved, resolve(match))
			}
		}
	}
	return resolved
}

type mountTable []*mountinfo.Info

func readMounts() (mountTable, error) {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("cannot tell where else the volume and the keys are mounted: %w", err)
	}
	return mounts, nil
}

// withAliases adds the other paths at which the same files are mounted.
func (t mountTable) withAliases(list []string) []string {
	all := slices.Clone(list)
	for _, path := range list {
		own := t.holder(path)
		if own == nil {
			continue
		}
		source := filepath.Join(own.Root, strings.TrimPrefix(path, own.Mountpoint))
		for _, m := range t {
			switch {
			case m == own || m.Major != own.Major || m.Minor != own.Minor:
			case paths.Within(m.Root, source):
				all = append(all, filepath.Join(m.Mountpoint, strings.TrimPrefix(source, m.Root)))
			case paths.Within(source, m.Root):
				all = append(all, m.Mountpoint)
			}
		}
	}
	return all
}

// holder returns the mount that a path is on.
func (t mountTable) holder(path string) (found *mountinfo.Info) {
	for _, m := range t {
		if paths.Within(m.Mountpoint, path) && (found == nil || len(m.Mountpoint) >= len(found.Mountpoint)) {
			found = m
		}
	}
	return found
}
