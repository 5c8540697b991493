package sandboxcmd

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/term"

	"hermes-supervisor/internal/text/truncate"
)

// PrepareToCopy sets this process up to pass on a sandbox's output.
func PrepareToCopy() {
	// A closed pipe must come back as an error, so that the command is ended and the sandbox closed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	UseOneProcessor()
}

// UseOneProcessor speeds up a process that only copies bytes. With a second processor the runtime wakes
// another thread for each chunk, which costs more than copying the chunk.
func UseOneProcessor() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Notice formats a line of ours, for printing to errOut between a command's own output.
func Notice(errOut *os.File, line string) string {
	end := "\n"
	if IsTerminal(errOut) {
		end = "\r\n" // It may be in raw mode.
	}
	return "hermes: " + truncate.OneLine(line) + end
}

// Progress returns a function that prints the steps of preparing a sandbox as notices. Without a terminal it
// prints only the first step, which explains the wait.
func Progress(errOut *os.File, notice func(line string)) func(line string) {
	first := true
	return func(line string) {
		if first || IsTerminal(errOut) {
			notice(line)
		}
		first = false
	}
}
