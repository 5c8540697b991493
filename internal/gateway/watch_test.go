package gateway

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/testutil/check"
)

func TestWhenTheHealthIsCheckedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		degraded  bool
		happens   func(*server)
		after, at time.Duration
	}{
		"at rest":              {at: unaskedEvery},
		"degraded":             {degraded: true, at: healthEvery},
		"asked while it's new": {happens: func(s *server) { s.health() }, after: time.Second, at: unaskedEvery},
		"asked later":          {happens: func(s *server) { s.health() }, after: 10 * time.Second, at: 10 * time.Second},
		"an early edit":        {happens: func(s *server) { s.edited.ask() }, after: time.Second, at: healthEvery},
		"a late edit":          {happens: func(s *server) { s.edited.ask() }, after: 7 * time.Second, at: 7 * time.Second},
		"a command works":      {degraded: true, happens: func(s *server) { s.afterCommand(nil) }, at: healthGap},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, last := newServer(Options{Log: io.Discard}, "gateway", GatewayVariables), time.Now()
			if c.degraded {
				s.state.report(sandboxPart, io.EOF)
			}
			if c.happens != nil {
				time.AfterFunc(c.after, func() { c.happens(s) })
			}
			if !s.awaitCheck(t.Context(), last) || time.Since(last) != c.at {
				t.Errorf("%s: after %s, want %s", name, time.Since(last), c.at)
			}
		})
	}
}

func TestAFolderWatchTellsOfEachKindOfEdit(t *testing.T) {
	f := newFixture(t, "coder") // It is not parallel: any watch's signal reaches all.
	watch := watchFolder(f.Home)
	defer watch.close()
	path := filepath.Join(f.Home, ".env")
	for _, edit := range []func() error{
		func() error { return os.WriteFile(path, nil, 0o600) },
		func() error { return os.Truncate(path, 1) },
		func() error { return os.Chmod(path, 0o640) },
		func() error { return os.Rename(path, path+".old") },
		func() error { return os.Remove(path + ".old") },
	} {
		check.Equal(t, watch.arm(), true)
		check.Must(t, edit())
		check.Eventually(t, "the signal", func() bool { return len(watch.changed) > 0 })
		<-watch.changed
	}
	gone := watchFolder(path)
	defer gone.close()
	check.Equal(t, gone.arm(), false)
}

func TestABadEditShowsThoughNobodyAsks(t *testing.T) {
	f := parallel(t)
	f.start()
	f.Configure(t, "timeout: soon")
	f.awaitState(profiles.Degraded, "timeout")
}
