package wire

// On a local engine a client needs no exec to reach sandboxd. The container has a folder mounted
// read-only at SocketDir, which `sandboxd keep` watches and holds a read lock on. A client listens
// at SocketName there and changes the socket's mode. keep dials, and the client answers Accepted.
// From then on the connection is what the stream of `sandboxd attach` would be.
const (
	SocketDir  = "/.hermes-server"
	SocketName = "socket"
	// Accepted tells keep that this connection is the one in use. A client may get two, and drops the second.
	Accepted = "\x06"
)

// MountedProgram is sandboxd in a container that got no copy of it. The files that would have been
// copied with it lie beside it, and keep puts them in their places.
const MountedProgram = SocketDir + "/sandboxd"

// KeepsProgram is sandboxd in a container whose first process is keep. No command can have replaced it.
const KeepsProgram = "/proc/1/exe"

// SocketBuffer is what each side asks for as its send buffer, so that bulk bytes wake the other less often.
const SocketBuffer = 1 << 20
