package proc

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLimitsAreReadFromEitherCgroupVersion(t *testing.T) {
	for name, c := range map[string]struct {
		files   map[string]string
		hits    Hits
		crowded bool
	}{
		"none": {},
		"version 1": {map[string]string{
			"pids/pids.events": "max 4\n", "pids/pids.max": "max\n", "pids/pids.current": "900\n",
			"memory/memory.oom_control": "oom_kill_disable 1\nunder_oom 0\noom_kill 2\n",
		}, Hits{Processes: 4, Memory: 2}, false},
		"version 2": {map[string]string{
			"pids.events": "max 1\n", "pids.max": "256\n", "pids.current": "250\n",
			"memory.events": "low 0\nhigh 0\nmax 90\noom 7\noom_kill 3\noom_group_kill 0\n",
		}, Hits{Processes: 1, Memory: 3}, true},
	} {
		root := t.TempDir()
		for file, text := range c.files {
			path := filepath.Join(root, file)
			if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
				t.Fatal("cannot write", path)
			}
		}
		if limits := OpenLimits(root); limits.Hits() != c.hits || limits.Crowded() != c.crowded {
			t.Errorf("%s: %+v, crowded %v", name, limits.Hits(), limits.Crowded())
		}
	}
}
