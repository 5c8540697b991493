package wire

// OpProcesses sends a Process for each process in the sandbox that is not sandboxd's own.
const OpProcesses Op = "processes"

// Process is a living process.
type Process struct {
	PID int `json:"pid"`
}
