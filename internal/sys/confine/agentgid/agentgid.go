// Package agentgid is the range of gids that mark confined agents. It is apart so that sandboxd links no more of confine.
package agentgid

// The range is below 65536, which is all that a user namespace usually maps.
const (
	First = 55000
	Count = 5000
)

// Is reports whether a gid is among those that agents are given.
func Is(gid int) bool { return gid >= First && gid < First+Count }
