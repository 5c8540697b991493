// Package supervisor wires PID 1 together: it boots, runs until it is told to end, and shuts down.
package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/logs"
	"hermes-supervisor/internal/s6/overlay"
	"hermes-supervisor/internal/supervisor/launch"
	"hermes-supervisor/internal/supervisor/reaper"
	"hermes-supervisor/internal/supervisor/reconcile"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
)

// Main runs the supervisor with the container's command, and returns the container's exit code.
func Main(args []string) int {
	// Notify, and not Ignore, which children would inherit. SIGPIPE comes from a closed stdout.
	signals := make(chan os.Signal, 32)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if len(args) > 0 && args[0] == "--check" {
		return check(args[1:])
	}

	// A supervisor's work is small; more processors would only mean more threads and memory.
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 4))
	debug.SetGCPercent(50)
	reaper.ReserveThreads(launch.Threads + reconcile.Threads + overlay.Threads + logs.MaxBlockingThreads + 3)

	s := &supervisor{signals: signals, ending: make(chan ending, 1), quiet: make(chan struct{})}
	s.readySocket = settleOnHost()
	hub, err := logs.NewHub(os.Stdout, func(message string) { s.log.Warn().Msg(message) })
	if err != nil {
		fmt.Fprintln(os.Stderr, "supervisor: cannot set up the logs:", err)
		return exitcode.Failed
	}
	defer hub.Close()
	s.hub, s.ownLog = hub, hub.Own(os.Stderr)
	s.log = newLogger(s.ownLog, os.Getenv("SUPERVISOR_LOG_FORMAT"))

	code, err := s.run(args)
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			s.log.Error().Msg(strings.TrimSpace(line))
		}
		return exitCode(err)
	}
	return code
}

// load reads the configuration, as it is at boot, and settles the service user.
func load() (*config.Resolved, identity.Identity, error) {
	path, required := config.Path()
	sources, err := config.Read(path, required, config.Plainly)
	if err != nil {
		return nil, identity.Identity{}, err
	}
	parsed, err := config.Parse(sources, os.Getenv)
	if err != nil {
		return nil, identity.Identity{}, err
	}
	user, err := parsed.ServiceUser()
	if err != nil {
		return nil, user, err
	}
	resolved, err := parsed.Resolve(user)
	return resolved, user, err
}

// check is `/init --check`.
func check(args []string) int {
	if len(args) > 0 {
		fmt.Fprintln(os.Stderr, "--check takes no argument; SUPERVISOR_CONFIG names the file to check")
		return exitcode.Usage
	}
	c, user, err := load()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return exitCode(err)
	}
	folders, valid := newOverlay(c, user, false, zerolog.Nop()).Check()
	if !valid {
		fmt.Fprint(os.Stderr, folders)
		return exitcode.BadConfig
	}
	defer fmt.Print(folders)
	kind := "a plain init"
	if c.HasGateway() {
		kind = "gateways on " + c.DataDir
	}
	fmt.Printf("The configuration is valid: %s, %d other service(s), service user %s (uid %d).\n", kind, len(c.Specs), user.Name, user.UID)
	for _, file := range c.Sources().Files {
		fmt.Println("  read", file.Path)
	}
	return 0
}

func exitCode(err error) int {
	if _, bad := errors.AsType[*config.Error](err); bad {
		return exitcode.BadConfig
	}
	return exitcode.Code(err)
}
