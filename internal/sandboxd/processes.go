package sandboxd

import (
	"bytes"
	"os"
	"slices"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sys/procstat"
)

// listProcesses sends what commands have left alive. The container's init, sandboxd and its spare shell are not that.
func (s *server) listProcesses(c *channel) (wire.Done, error) {
	s.disk.acquire()
	spare := s.spare.pid()
	found := slices.DeleteFunc(procstat.All(), func(p procstat.Stat) bool {
		return p.PID == 1 || p.PID == spare || p.Zombie && p.Threads == 1 || isSandboxdOrGone(p.PID)
	})
	s.disk.release()
	for _, p := range found {
		if err := wire.Send(c.out, wire.KindEntry, wire.Process{PID: p.PID}); err != nil {
			return wire.Done{}, err
		}
	}
	return wire.Done{}, nil
}

// isSandboxdOrGone goes by the command line, which can be read whoever the process belongs to.
func isSandboxdOrGone(pid int) bool {
	line, err := os.ReadFile(procPath(pid, "cmdline"))
	program, _, _ := bytes.Cut(line, []byte{0})
	return pid == os.Getpid() || os.IsNotExist(err) || slices.Contains([]string{programDir + "/sandboxd", wire.MountedProgram, wire.KeepsProgram}, string(program))
}

// pid is that of the waiting shell, or 0.
func (sp *spare) pid() int {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if sp.child == nil {
		return 0
	}
	return sp.child.process.Tree.Leader
}
