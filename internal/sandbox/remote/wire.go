// Package remote carries sandbox.Service over a sandbox server's socket: one upgraded HTTP
// connection for each call, with exact bytes, standard input and a terminal.
package remote

import (
	"encoding/json"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote/frame"
)

func sendJSON[T answer | sandbox.Size](conn *frame.Conn, kind frame.Kind, value T) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return conn.Send(kind, payload)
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
