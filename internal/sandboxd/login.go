package sandboxd

import (
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/shell"
)

// loginCache holds what a login shell starts with, which is read again only for other start-up files.
type loginCache struct {
	read func(wire.Startup) shell.Report

	mu      sync.Mutex
	startup wire.Startup
	current func() shell.Report
}

func (c *loginCache) get(startup wire.Startup) shell.Report {
	c.mu.Lock()
	if c.current == nil || c.startup.SkipBashrc != startup.SkipBashrc || !slices.Equal(c.startup.Files, startup.Files) {
		c.startup, c.current = startup, sync.OnceValue(func() shell.Report { return c.read(startup) })
	}
	current := c.current
	c.mu.Unlock()
	return current()
}

// loginTimeout bounds a profile script that hangs.
const loginTimeout = 10 * time.Second

// readLogin runs a login shell to see what it exports and defines. If a start-up file replaces the
// shell, it is run without them. If that fails too, commands get the image's environment as it is.
func (s *server) readLogin(startup wire.Startup) shell.Report {
	image := shell.Unbuffered()
	maps.Copy(image, shell.ParseEnv(os.Environ()))
	var report shell.Report
	for _, line := range slices.Compact([]string{shell.StartupLine(startup), ":"}) {
		c, err := s.spawn(launch{dir: "/", env: image, login: true})
		if err != nil {
			break
		}
		started := time.Now()
		c.feed(shell.NoteUserShell+line, nil)
		c.wait(nil, loginTimeout, c.process.Exited)
		var ok bool
		report, ok = c.report()
		c.close()
		if ok || time.Since(started) >= loginTimeout { // A command waits for a hung script only once.
			break
		}
	}
	if path := report.Env[shell.UserShell]; path != "" {
		s.userShell.Store(&path)
	}
	delete(report.Env, "OLDPWD")
	return shell.Report{Env: shell.AfterLogin(image, report.Env), Definitions: report.Definitions.WithoutAliases()}
}
