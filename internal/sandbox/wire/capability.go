package wire

import "slices"

// Capability names something that the first release of sandboxd could not do. A sandbox keeps its
// sandboxd for as long as it is busy, so a client uses only what the Welcome lists.
type Capability string

// The capabilities.
const (
	CanRunDirect   Capability = "direct"
	CanMergeOutput Capability = "merge-output"
)

// Capabilities lists what this build of sandboxd can do.
func Capabilities() []Capability { return []Capability{CanRunDirect, CanMergeOutput} }

// Can says whether the sandboxd that sent the welcome has a capability.
func (w Welcome) Can(c Capability) bool { return slices.Contains(w.Capabilities, c) }
