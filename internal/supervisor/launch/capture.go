package launch

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/reaper"
)

// maxOutput bounds what Output keeps.
const maxOutput = 1 << 20

// Output runs a process to its end, and returns what it printed.
func (l *Launcher) Output(ctx context.Context, p services.Process) (string, error) {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer ours.Close()
	exited := make(chan reaper.Exit, 1)
	var pid int
	err = l.workers.Do(func() error {
		defer theirs.Close()
		cmd, err := l.Command(p, p.Command)
		if err == nil {
			cmd.Files, cmd.Exited = []*os.File{l.null, theirs, theirs}, func(how reaper.Exit) { exited <- how }
			pid, err = l.reaper.Start(cmd)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { _ = l.reaper.Signal(pid, syscall.SIGKILL, true) })() // It fails only without the capability, which the boot checks.
	printed, err := io.ReadAll(io.LimitReader(ours, maxOutput))
	if how := <-exited; how.Code != 0 {
		return "", fmt.Errorf("%s %s: %.500s", p.Command[0], services.Exit{Code: how.Code, Signal: how.Signal}, printed)
	}
	return string(printed), err
}
