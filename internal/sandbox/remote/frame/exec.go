package frame

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// ErrLost is ErrBroken as a `hermes` command reports it for a sandbox command.
var ErrLost = fmt.Errorf("%w during the command, which may have run in part and was not run again; see why with: hermesctl logs --all", ErrBroken)

// Command is the part of sandbox.Command that a program which does not link that package can send.
type Command struct {
	// Via names the front, for the audit record.
	Via                 string
	Task, Line, Workdir string
	Argv                []string
	Env                 map[string]string
	Timeout             *time.Duration
	Direct, MergeOutput bool
}

// Result is the part of sandbox.Result that such a program reads.
type Result struct {
	ExitCode int  `json:"exit_code"`
	TimedOut bool `json:"timed_out"`
}

// Error is a failure that the server reported: a sandbox.Error.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// These have the JSON of ops.Call and ops.Answer.
type (
	execCall struct {
		Op      string      `json:"op"`
		Via     string      `json:"via"`
		Task    []byte      `json:"task,omitempty"`
		Input   bool        `json:"input"`
		Command execCommand `json:"command"`
	}
	execCommand struct {
		Line        []byte            `json:"line,omitempty"`
		Argv        [][]byte          `json:"argv,omitempty"`
		Workdir     []byte            `json:"workdir,omitempty"`
		Env         map[string][]byte `json:"env"`
		Timeout     *time.Duration    `json:"timeout,omitempty"`
		Direct      bool              `json:"direct"`
		MergeOutput bool              `json:"merge_output"`
	}
	execAnswer struct {
		Error  *Error `json:"error"`
		Result Result `json:"result"`
	}
)

// Exec runs a command in the foreground, and closes the connection.
func (c *Conn) Exec(ctx context.Context, cmd Command, streams Streams) (Result, error) {
	packed := execCommand{
		Line: []byte(cmd.Line), Workdir: []byte(cmd.Workdir), Env: map[string][]byte{},
		Timeout: cmd.Timeout, Direct: cmd.Direct, MergeOutput: cmd.MergeOutput,
	}
	for _, arg := range cmd.Argv {
		packed.Argv = append(packed.Argv, []byte(arg))
	}
	for name, value := range cmd.Env {
		packed.Env[name] = []byte(value)
	}
	call, err := json.Marshal(execCall{Op: "exec", Via: cmd.Via, Task: []byte(cmd.Task), Input: streams.Stdin != nil, Command: packed})
	if err != nil {
		_ = c.Socket.Close()
		return Result{}, err
	}
	payload, err := c.Exchange(ctx, call, streams)
	var answer execAnswer
	if payload != nil {
		if err := json.Unmarshal(payload, &answer); err != nil || answer.Error == nil {
			return answer.Result, err
		}
	}
	switch {
	case ctx.Err() != nil:
		return Result{}, ctx.Err()
	case err != nil:
		return Result{}, err
	}
	return Result{}, answer.Error
}
