// Package fast serves the two commands that programs run all day, without the time that hermesctl's libraries
// take to start: a foreground `hermes sandbox exec` when the sandbox server is up, and `hermes health` when all is well.
//
// In any other case it becomes hermesctl, before it has printed or changed anything. So help, usage errors
// and starting a server are hermesctl's alone.
package fast

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"hermes-supervisor/internal/cli/sandboxcmd"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/paths"
)

// Main runs one command, given with the program's name, and returns its exit code.
func Main(argv []string) int {
	// On a terminal the answer is in colour.
	if slices.Equal(argv[1:], []string{"health"}) && !sandboxcmd.IsTerminal(os.Stdout) && isHealthy(paths.FindRunDir().ControlSocket()) {
		fmt.Println("healthy")
		return 0
	}
	if call, ok := prepareExec(argv[1:]); ok {
		return call.run()
	}
	self, err := os.Executable()
	program := filepath.Join(filepath.Dir(self), "hermesctl")
	if err == nil {
		err = syscall.Exec(program, argv, os.Environ())
	}
	fmt.Fprintf(os.Stderr, "%s: cannot run %s: %v\n", filepath.Base(argv[0]), program, err)
	return exitcode.NotExecutable
}
