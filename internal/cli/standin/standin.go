// Package standin is the `docker` stand-in: the part of the docker CLI that Hermes Agent uses,
// answered from the profile's sandboxes.
//
// The agent makes several execs for one edit of a file, so this package does only that call, when
// the sandbox server is up, and links little. For all else it becomes hermesctl: see package calls.
package standin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"hermes-supervisor/internal/sandbox/remote/frame"
	"hermes-supervisor/internal/sys/paths"
)

// ExitFailure is the exit code of every failure that is not the command's own, as it is docker's.
const ExitFailure = 125

// Main runs one docker command line and returns its exit code.
func Main(args []string) int {
	code, err := run(args)
	if err != nil {
		fmt.Fprintln(os.Stderr, Explain(err))
		return ExitFailure
	}
	return code
}

func run(args []string) (int, error) {
	if len(args) == 0 || args[0] != "exec" {
		return 0, becomeHermesctl(args)
	}
	call, err := ParseExec(args[1:], os.LookupEnv)
	if err != nil {
		return 0, err
	}
	conn, err := frame.Connect(context.Background(), paths.FindRunDir().GatewaySocket(call.Profile))
	if err != nil {
		return 0, becomeHermesctl(args) // Nothing was sent. It has the server started, or says why not.
	}
	return call.send(conn)
}

// becomeHermesctl goes through the shim, so that root leaves no file of its own on the volume.
func becomeHermesctl(args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	shim := filepath.Join(filepath.Dir(self), "shim")
	err = syscall.Exec(shim, append([]string{"hermesctl", "sandbox", "docker"}, args...), os.Environ())
	return fmt.Errorf("cannot run %s: %w; keep this program beside the supervisor's others", shim, err)
}

// Explain returns the one line that reports a failure. It avoids the phrases on which the agent
// runs a command a second time, since the first may have run in part.
func Explain(err error) string {
	line := strings.Join(strings.Fields(err.Error()), " ")
	safe := strings.NewReplacer("No such container", "Missing container", "no such container", "missing container", "is not running", "is down")
	return "docker (hermes-supervisor): " + safe.Replace(line)
}
