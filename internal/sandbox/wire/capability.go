package wire

import "slices"

// Capability names something that the first release of sandboxd could not do. A sandbox keeps its
// sandboxd for as long as it is busy, so a client uses only what the Welcome lists.
type Capability string

// The capabilities that are not operations. An operation is listed under its own name.
const (
	CanRunDirect   Capability = "direct"
	CanMergeOutput Capability = "merge-output"
	CanBypass      Capability = "bypass"
)

// firstOps are the operations that every sandboxd has, although the first release lists none.
var firstOps = []Op{
	OpExec, OpStartJob, OpJobs, OpJob, OpJobOutput, OpWaitJob, OpKillJob,
	OpStat, OpRead, OpWrite, OpList, OpRemove, OpReadTar, OpWriteTar,
}

// Serves says whether the sandboxd that sent the welcome has an operation.
func (w Welcome) Serves(op Op) bool { return slices.Contains(firstOps, op) || w.Can(Capability(op)) }

// Can says whether the sandboxd that sent the welcome has a capability.
func (w Welcome) Can(c Capability) bool { return slices.Contains(w.Capabilities, c) }
