package sandbox

import (
	"context"
	"io"
	"syscall"

	"hermes-supervisor/internal/sandbox/settings"
)

// Where sandboxd lives in a container, and how it is run there:
//
//	SandboxdPath keep     keeps the container alive until TERM or INT
//	SandboxdPath attach   relays its stdin and stdout to `serve`, which it starts if need be
//
// A backend copies in SandboxdPath (mode 0755) and StateDir (mode 1777), both root's. Each user
// that runs sandboxd makes a private folder in StateDir, for the socket, shell state and jobs.
const (
	SandboxdDir  = "/.hermes"
	SandboxdPath = SandboxdDir + "/sandboxd"
	StateDir     = SandboxdDir + "/state"
)

// Backend supplies one profile's sandboxes. It is safe for concurrent use. Each call gets the
// settings in force and a task that is not empty. A call fails within 10 s when the engine does
// not answer.
type Backend interface {
	// Connect finds, starts, updates, replaces or makes the task's sandbox, and opens a stream to
	// `sandboxd attach` in it, as far as the request's Purpose allows. The stream outlives ctx. One
	// Pool connects a task once at a time.
	Connect(ctx context.Context, s settings.Settings, req ConnectRequest) (Conn, error)
	Status(ctx context.Context, s settings.Settings, task string) (Status, error)
	List(ctx context.Context, s settings.Settings, all bool) ([]Sandbox, error)
	// Reset removes the task's sandbox, if it has one. It also ends an idle one that is not persisted.
	Reset(ctx context.Context, s settings.Settings, task string, purge bool) error
	Reap(ctx context.Context, s settings.Settings, opts ReapOptions) ([]Sandbox, error)
	// Ping says cheaply whether the engine answers.
	Ping(ctx context.Context) error
	// Close removes the sandboxes that this process made and that are not persisted.
	Close(ctx context.Context) error
}

// ConnectRequest says which sandbox to connect to.
type ConnectRequest struct {
	Task string
	// Previous is the ContainerID of the task's last stream, if any since the last Reset.
	Previous string
	Purpose  Purpose
	// Reinstall asks for sandboxd to be copied in again, even into a running container. It is set
	// after a stream that did not greet in this protocol version.
	Reinstall bool
	// Report is told what Connect does, before it returns. It is never nil.
	Report func(Event)
}

// Conn is the stdin and stdout of `sandboxd attach`, or a socket that stands for them. When an attach
// ends, Read's error should quote its stderr. Close interrupts a Read or a Write that is waiting.
type Conn interface {
	io.ReadWriteCloser
	ContainerID() string
	// Workdir is where a new shell starts under these settings. It may begin with "~".
	Workdir(s settings.Settings) string
	// Fits says, without asking the engine, whether Connect would change nothing under these
	// settings. It is asked before each command.
	Fits(s settings.Settings) bool
	// Revive is called when sandboxd is slow to answer. It resumes a paused sandbox and reports
	// that. CodeNoSandbox means that the sandbox is not running; any other error says nothing of it.
	Revive(ctx context.Context, report func(Event)) error
}

// Transporter is implemented by a Conn that may have been made in more than one way.
type Transporter interface {
	// Transport is the value for Status.Transport.
	Transport() string
}

// Passer is implemented by a Conn that may be a unix socket, which can carry a descriptor to sandboxd.
type Passer interface {
	// Socket returns the socket that Write writes to, or nil if no descriptor is to go by it.
	Socket() syscall.Conn
}

// Relocator is implemented by a Conn whose workspace is not at /workspace.
type Relocator interface {
	// Relocate puts the task's own folder in the place of /workspace, and leaves any other path as it is.
	Relocate(path string) string
}
