package wire

// The operations on jobs that take input.
const (
	// OpStartInteractive is OpStartJob for a Command with Stdin or a Terminal, which the first release
	// would ignore.
	OpStartInteractive Op = "start-interactive-job"
	// OpJobInput answers with the job as it was before the input.
	OpJobInput Op = "job-input"
	// OpAttachJob is OpJobOutput with Follow that also takes Input and Resize frames. It ends with the
	// job, or once the job has been given all that came before InputEnd.
	OpAttachJob Op = "attach-job"
)

// The largest terminal that a job may have.
const (
	MaxRows = 200
	MaxCols = 500
)

// Clamp returns the nearest size that a job's terminal may have.
func (s Size) Clamp() Size {
	return Size{Rows: min(max(s.Rows, 2), MaxRows), Cols: min(max(s.Cols, 2), MaxCols)}
}

// JobInput is what to do to a job's terminal or stdin, in the order of the fields.
type JobInput struct {
	Size Size  `json:"size,omitzero"`
	Data Exact `json:"data,omitempty"`
	End  bool  `json:"end,omitempty"`
	// RepliesTo makes Data the terminal's reply to a query that ended at this offset of the output. It
	// is dropped unless the program still waits for it.
	RepliesTo int64 `json:"replies_to,omitempty"`
}
