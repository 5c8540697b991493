package sandboxd

import (
	"fmt"
	"os"
	"runtime"
	"syscall"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/confine/landlock"
)

// Over a unix socket in a folder that both can reach, an isolated agent could pass a command an open folder. That leads
// to all of the agent's container, where the command is root and has none of the agent's rules. So there is no such socket.
//
// A command can replace sandboxd's file. So the rules are applied by this process's own program, and before that file is
// run. keep and attach stay outside of them, which also keeps commands from tracing those two.

func confineCommand(at place) []string {
	argv := []string{"/proc/self/exe", "confine"}
	for _, dir := range at.shared {
		argv = append(argv, wire.SharedFlag+dir)
	}
	return argv
}

func confine(at place) error {
	program, err := at.program()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	if err := landlock.KeepSocketsOut(at.shared); err != nil {
		return fmt.Errorf("isolation needs Landlock in the sandbox too, unless a --runtime flag names gVisor or Kata: %w", err)
	}
	return syscall.Exec(program, []string{program, "serve"}, os.Environ())
}
