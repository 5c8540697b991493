// Package ops turns each method of sandbox.Service into a Call, and back. What stands between a
// caller and the Pool, such as the socket or the gateway's limits, is one Handler that sees every
// Call, so no operation can pass it by.
//
// A new method of Service needs a row in table.go and a method in methods.go, and fields here if it
// has new kinds of argument or result.
package ops

import (
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/patch"
	"hermes-supervisor/internal/text/search"
)

// Call is a method and its arguments. Its JSON is what /v1/attach takes, so fields may only be added.
// Text that need not be UTF-8 is wire.Exact, since JSON would change it.
type Call struct {
	Op      Op         `json:"op"`
	Task    wire.Exact `json:"task,omitempty"`
	ID      string     `json:"id,omitempty"`
	Path    wire.Exact `json:"path,omitempty"`
	Command *Command   `json:"command,omitempty"`
	// Via tells the other end of a socket which front the call came through.
	Via audit.Via `json:"via,omitempty"`
	// Typed and Attach are for a job that takes input.
	Typed  Typed                 `json:"typed,omitzero"`
	Attach sandbox.AttachOptions `json:"attach,omitzero"`
	// Input tells the other end of a socket that the call has Streams.Stdin.
	Input     bool                   `json:"input,omitempty"`
	Recursive bool                   `json:"recursive,omitempty"`
	All       bool                   `json:"all,omitempty"`
	Purge     bool                   `json:"purge,omitempty"`
	Port      PortCall               `json:"port,omitzero"`
	Output    *sandbox.OutputOptions `json:"output,omitempty"`
	Reap      *sandbox.ReapOptions   `json:"reap,omitempty"`
	Edit      patch.Edit             `json:"edit,omitzero"`
	Query     search.Query           `json:"query,omitzero"`

	Checkpoint Checkpoint `json:"checkpoint,omitzero"`
}

// Answer is what a method returned. Its JSON is what /v1/attach gives.
type Answer struct {
	// Error is set only on its way through a socket.
	Error     *sandbox.Error      `json:"error,omitempty"`
	Result    sandbox.Result      `json:"result,omitzero"`
	Job       sandbox.Job         `json:"job,omitzero"`
	Jobs      []sandbox.Job       `json:"jobs,omitzero"`
	Output    sandbox.Output      `json:"output,omitzero"`
	Screen    sandbox.Screen      `json:"screen,omitzero"`
	File      sandbox.FileInfo    `json:"file,omitzero"`
	Files     []sandbox.FileInfo  `json:"files,omitzero"`
	Status    sandbox.Status      `json:"status,omitzero"`
	Ports     []sandbox.Port      `json:"ports,omitzero"`
	Link      sandbox.Link        `json:"link,omitzero"`
	Links     []sandbox.Link      `json:"links,omitzero"`
	Sandboxes []sandbox.Sandbox   `json:"sandboxes,omitzero"`
	Patched   sandbox.PatchResult `json:"patched,omitzero"`
	Found     search.Result       `json:"found,omitzero"`

	Checkpoint  sandbox.Checkpoint   `json:"checkpoint,omitzero"`
	Checkpoints []sandbox.Checkpoint `json:"checkpoints,omitzero"`
	Diff        sandbox.Diff         `json:"diff,omitzero"`
	Restored    sandbox.Restored     `json:"restored,omitzero"`
	Forked      sandbox.Forked       `json:"forked,omitzero"`
}

func callAt(op Op, at sandbox.Path) Call {
	return Call{Op: op, Task: wire.Exact(at.Task), Path: wire.Exact(at.Path)}
}

func (c Call) at() sandbox.Path { return sandbox.Path{Task: string(c.Task), Path: string(c.Path)} }

// Command is a sandbox.Command whose free text crosses JSON byte for byte.
type Command struct {
	sandbox.Command
	Line    wire.Exact            `json:"line,omitempty"`
	Argv    []wire.Exact          `json:"argv,omitempty"`
	Workdir wire.Exact            `json:"workdir,omitempty"`
	Env     map[string]wire.Exact `json:"env,omitempty"`
}

func packCommand(cmd sandbox.Command) *Command {
	c := &Command{Command: cmd, Line: wire.Exact(cmd.Line), Workdir: wire.Exact(cmd.Workdir), Env: map[string]wire.Exact{}}
	for _, arg := range cmd.Argv {
		c.Argv = append(c.Argv, wire.Exact(arg))
	}
	for name, value := range cmd.Env {
		c.Env[name] = wire.Exact(value)
	}
	return c
}

func (c Command) unpack(task wire.Exact) sandbox.Command {
	cmd := c.Command
	cmd.Argv = nil // It is still set when the command has not crossed a socket.
	cmd.Task, cmd.Line, cmd.Workdir, cmd.Env = string(task), string(c.Line), string(c.Workdir), map[string]string{}
	for _, arg := range c.Argv {
		cmd.Argv = append(cmd.Argv, string(arg))
	}
	for name, value := range c.Env {
		cmd.Env[name] = string(value)
	}
	return cmd
}
