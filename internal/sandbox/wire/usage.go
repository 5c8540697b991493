package wire

// OpUsage sends a Usage as an Entry. The request's Path is the workspace.
const OpUsage Op = "usage"

// Usage is what a sandbox's processes and folders take, as seen from inside.
type Usage struct {
	// CPU is in cores, over a moment. CPUSeconds counts from the start of the processes that are alive.
	CPU        float64 `json:"cpu"`
	CPUSeconds float64 `json:"cpu_seconds"`
	// Memory is the sum of the resident bytes, so a page that two processes share counts twice.
	Memory      int64 `json:"memory"`
	Threads     int64 `json:"threads"`
	Disk        int64 `json:"disk"`
	DiskPartial bool  `json:"disk_partial,omitempty"`
}
