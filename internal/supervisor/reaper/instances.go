package reaper

import (
	"bytes"
	"os"
	"strconv"

	"hermes-supervisor/internal/sys/procstat"
)

// isInstance knows, by the title that Apptainer gives it, the top process of a sandbox on that backend. On a host
// it outlives this process, as a container does.
func isInstance(p procstat.Stat) bool {
	if self := os.Getpid(); self == 1 || p.Parent != self {
		return false
	}
	title, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/cmdline") // One that has ended has none.
	program, rest, _ := bytes.Cut(title, []byte(" instance: "))
	return (string(program) == "Apptainer" || string(program) == "Singularity") && bytes.Contains(rest, []byte("[hermes-"))
}
