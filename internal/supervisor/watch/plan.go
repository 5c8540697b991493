package watch

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/sys/privilege"
)

// plan is what must be watched to see any change at a job's paths.
type plan struct {
	watches map[string]bool
	// names holds the paths whose events matter. It is true for a folder whose entries' events do too.
	names map[string]bool
	// complete is false if a path could not be followed to its end.
	complete bool
}

func makePlan(job Job) plan {
	p := plan{watches: make(map[string]bool), names: make(map[string]bool), complete: true}
	for _, path := range job.Paths() {
		if job.Access(path, func() error { return p.add(path, job.Ancestors) }) != nil {
			p.complete = false
		}
	}
	return p
}

// add watches a file by itself: one that is bind-mounted has no events in its folder. A link, or a name that
// is missing, can only be watched through the folder above.
func (p plan) add(path string, ancestors bool) error {
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink == 0 && !ancestors {
		p.watches[path], p.names[path] = true, true
		return nil
	}
	lookups := privilege.Lookups(path)
	end := lookups[0]
	for _, step := range lookups[1:] {
		p.names[step] = p.names[step] || step == end
		switch info, err := os.Lstat(step); {
		case errors.Is(err, fs.ErrNotExist), err == nil && info.Mode()&fs.ModeSymlink != 0:
			p.watches[filepath.Dir(step)] = true
		case err != nil:
			return err
		case ancestors || step == end:
			p.watches[step] = true
		}
	}
	return nil
}

func (p plan) concerns(path string) bool {
	_, named := p.names[path]
	return named || p.names[filepath.Dir(path)]
}

// passes reports whether a mount at point would change what the job finds.
func (p plan) passes(point string) bool {
	above := strings.TrimSuffix(point, "/") + "/"
	for name := range p.names {
		if strings.HasPrefix(name, above) {
			return true
		}
	}
	return p.concerns(point)
}

func (p plan) equal(other plan) bool {
	return maps.Equal(p.watches, other.watches) && maps.Equal(p.names, other.names)
}
