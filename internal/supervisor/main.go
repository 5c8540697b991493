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

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/logs"
	"hermes-supervisor/internal/s6/overlay"
	"hermes-supervisor/internal/supervisor/agents"
	"hermes-supervisor/internal/supervisor/heap"
	"hermes-supervisor/internal/supervisor/launch"
	"hermes-supervisor/internal/supervisor/problems"
	"hermes-supervisor/internal/supervisor/reconcile"
	"hermes-supervisor/internal/supervisor/schedules"
	"hermes-supervisor/internal/supervisor/server"
	"hermes-supervisor/internal/supervisor/server/journal"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/threads"
)

// Main runs the supervisor with the container's command, and returns the container's exit code.
func Main(args []string) int {
	if agents.IsHelper(args) {
		return agents.Main(args)
	}
	// Notify, and not Ignore, which children would inherit. SIGPIPE comes from a closed stdout.
	signals := make(chan os.Signal, 32)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if len(args) > 0 && args[0] == "--check" {
		return checkConfig(args[1:])
	}

	// A supervisor's work is small; more processors would only mean more threads and memory.
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 4))
	debug.SetGCPercent(heap.Percent)
	threads.ReserveWithinLimit(runtime.GOMAXPROCS(0) + launch.Threads + reconcile.Threads + overlay.Threads + logs.MaxBlockingThreads + server.Threads +
		journal.Threads + problems.Threads + schedules.Threads + 3)

	s := &supervisor{signals: signals, ending: make(chan ending, 1), quiet: make(chan struct{}), problems: problems.New()}
	s.readySocket = prepareHost()
	hub, err := logs.NewHub(os.Stdout, func(message string) {
		s.log.Warn().Msg(message)
		s.problems.Wake()
	})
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

func exitCode(err error) int {
	if _, bad := errors.AsType[*config.Error](err); bad {
		return exitcode.BadConfig
	}
	return exitcode.Code(err)
}
