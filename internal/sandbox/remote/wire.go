// Package remote carries sandbox.Service over the gateway's socket: one upgraded HTTP connection
// for each call, with exact bytes, standard input and a terminal.
//
// After the upgrade both sides send frames: a kind, a 32-bit length and that many bytes. The client
// sends the call only once the upgrade was granted, so until then nothing can have run. It sends
// input only when asked, so the gateway is always reading and sees at once when it goes away.
package remote

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"hermes-supervisor/internal/sandbox"
)

// The route, and the value of its Upgrade header.
const (
	Path     = "/v1/attach"
	Protocol = "hermes-sandbox/1"
)

type kind byte

const (
	// From the client.
	kindCall   kind = 'c'
	kindInput  kind = 'i' // Answers kindWant. An empty one is the end of the input.
	kindResize kind = 'z'
	// From the gateway.
	kindWant     kind = 'w'
	kindStdout   kind = 'o'
	kindStderr   kind = 'e'
	kindNotice   kind = 'n'
	kindProgress kind = 'p'
	kindAnswer   kind = 'a'
)

const (
	headerSize = 5
	chunkSize  = 256 << 10
	// maxFrame has room for the longest command in base64, and for a long folder listing.
	maxFrame = 64 << 20
)

// link reads and writes frames. Any goroutine may send; one receives.
type link struct {
	conn    net.Conn
	in      *bufio.Reader
	buf     []byte
	sending sync.Mutex
}

func (l *link) send(k kind, payload []byte) error {
	header := binary.BigEndian.AppendUint32([]byte{byte(k)}, uint32(len(payload)))
	frame := net.Buffers{header, payload}
	l.sending.Lock()
	defer l.sending.Unlock()
	_, err := frame.WriteTo(l.conn)
	return err
}

func sendJSON[T call | answer | sandbox.Size](l *link, k kind, value T) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return l.send(k, payload)
}

// receive returns the next frame. Its payload is valid until the next call.
func (l *link) receive() (kind, []byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(l.in, header[:]); err != nil {
		return 0, nil, err
	}
	size := int(binary.BigEndian.Uint32(header[1:]))
	if size > maxFrame {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxFrame)
	}
	l.buf = slices.Grow(l.buf[:0], size)[:size]
	_, err := io.ReadFull(l.in, l.buf)
	return kind(header[0]), l.buf, err
}

// op names a method of sandbox.Service.
type op string

const (
	opExec       op = "exec"
	opJobs       op = "jobs"
	opJob        op = "job"
	opJobOutput  op = "job_output"
	opWaitJob    op = "wait_job"
	opKillJob    op = "kill_job"
	opStat       op = "stat"
	opReadFile   op = "read_file"
	opWriteFile  op = "write_file"
	opListFolder op = "list_folder"
	opRemove     op = "remove"
	opReadTar    op = "read_tar"
	opWriteTar   op = "write_tar"
	opStatus     op = "status"
	opList       op = "list"
	opReset      op = "reset"
	opReap       op = "reap"
	opHealth     op = "health"
)

// call is a method and its arguments. Text that need not be UTF-8 travels as bytes, since JSON
// would change it.
type call struct {
	Op        op                     `json:"op"`
	Task      []byte                 `json:"task,omitempty"`
	ID        string                 `json:"id,omitempty"`
	Path      []byte                 `json:"path,omitempty"`
	Command   *command               `json:"command,omitempty"`
	Input     bool                   `json:"input,omitempty"`
	Recursive bool                   `json:"recursive,omitempty"`
	All       bool                   `json:"all,omitempty"`
	Purge     bool                   `json:"purge,omitempty"`
	Output    *sandbox.OutputOptions `json:"output,omitempty"`
	Reap      *sandbox.ReapOptions   `json:"reap,omitempty"`
}

func callAt(o op, at sandbox.Path) call {
	return call{Op: o, Task: []byte(at.Task), Path: []byte(at.Path)}
}

// command is a sandbox.Command whose free text is replaced by bytes.
type command struct {
	sandbox.Command
	Line    []byte            `json:"line,omitempty"`
	Argv    [][]byte          `json:"argv,omitempty"`
	Workdir []byte            `json:"workdir,omitempty"`
	Env     map[string][]byte `json:"env,omitempty"`
}

func packCommand(cmd sandbox.Command) *command {
	c := &command{Command: cmd, Line: []byte(cmd.Line), Workdir: []byte(cmd.Workdir), Env: map[string][]byte{}}
	for _, arg := range cmd.Argv {
		c.Argv = append(c.Argv, []byte(arg))
	}
	for name, value := range cmd.Env {
		c.Env[name] = []byte(value)
	}
	return c
}

func (c command) unpack(task string) sandbox.Command {
	cmd := c.Command
	cmd.Argv = nil // It is still set when the command has not crossed the socket.
	cmd.Task, cmd.Line, cmd.Workdir, cmd.Env = task, string(c.Line), string(c.Workdir), map[string]string{}
	for _, arg := range c.Argv {
		cmd.Argv = append(cmd.Argv, string(arg))
	}
	for name, value := range c.Env {
		cmd.Env[name] = string(value)
	}
	return cmd
}

// answer is what a method returned.
type answer struct {
	Error     *sandbox.Error     `json:"error,omitempty"`
	Result    sandbox.Result     `json:"result,omitzero"`
	Job       sandbox.Job        `json:"job,omitzero"`
	Jobs      []sandbox.Job      `json:"jobs,omitzero"`
	Output    sandbox.Output     `json:"output,omitzero"`
	File      sandbox.FileInfo   `json:"file,omitzero"`
	Files     []sandbox.FileInfo `json:"files,omitzero"`
	Status    sandbox.Status     `json:"status,omitzero"`
	Sandboxes []sandbox.Sandbox  `json:"sandboxes,omitzero"`
}
