package watch

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestLooksAfterAnEventOrWithoutOne(t *testing.T) {
	for name, c := range map[string]struct {
		watcher  *Watcher
		interval time.Duration
	}{
		"events alone":  {New(t.Context()), 1000 * time.Hour},
		"polling alone": {new(Watcher), 10 * time.Millisecond},
	} {
		dir, looked := t.TempDir(), make(chan struct{}, 1)
		go c.watcher.Run(t.Context(), []string{dir}, c.interval, func() {
			select {
			case looked <- struct{}{}:
			default:
			}
		})
		// The watch begins at some moment, so the file is written until it is noticed.
		for deadline := time.Now().Add(time.Minute); len(looked) == 0; time.Sleep(5 * time.Millisecond) {
			if err := os.WriteFile(filepath.Join(dir, "file"), nil, 0o600); err != nil || time.Now().After(deadline) {
				t.Fatalf("%s: nobody looked (%v)", name, err)
			}
		}
	}
}
