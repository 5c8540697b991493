package standin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"hermes-supervisor/internal/sandbox/remote/frame"
)

// Exec is a `docker exec`.
type Exec struct {
	Target
	Argv  []string
	Env   map[string]string
	Stdin bool
}

// ParseExec reads the arguments after "exec". lookupEnv supplies the value of `-e NAME`.
func ParseExec(args []string, lookupEnv func(string) (string, bool)) (Exec, error) {
	flags, words, err := Syntax{Call: "exec", Switches: []string{"--interactive -i"}, Valued: []string{"--env -e"}}.Parse(args)
	if err != nil {
		return Exec{}, err
	}
	if len(words) < 2 {
		return Exec{}, errors.New("`docker exec` needs an id and a command")
	}
	call := Exec{Argv: words[1:], Env: map[string]string{}}
	for _, flag := range flags {
		if flag.Name == "--interactive" {
			call.Stdin = true
			continue
		}
		name, value, given := strings.Cut(flag.Value, "=")
		if !given {
			value, given = lookupEnv(name)
		}
		if given {
			call.Env[name] = value
		}
	}
	call.Target, err = ParseID(words[0])
	return call, err
}

// OutputIsMerged reports whether stdout and stderr are one file. They must then be one pipe in the
// sandbox too, or their order would be lost on the way.
func OutputIsMerged(stdout, stderr *os.File) bool {
	out, outErr := stdout.Stat()
	errOut, errErr := stderr.Stat()
	return outErr == nil && errErr == nil && os.SameFile(out, errOut)
}

// request and reply are the part of package remote's JSON that an exec uses.
type (
	request struct {
		Op      string  `json:"op"`
		Via     string  `json:"via"`
		Task    []byte  `json:"task"`
		Input   bool    `json:"input"`
		Command command `json:"command"`
	}
	command struct {
		Argv        [][]byte          `json:"argv"`
		Env         map[string][]byte `json:"env"`
		Direct      bool              `json:"direct"`
		MergeOutput bool              `json:"merge_output"`
		// Timeout is 0, for none: the agent keeps its own.
		Timeout int `json:"timeout"`
	}
	reply struct {
		Error *struct {
			Message string `json:"message"`
		} `json:"error"`
		Result struct {
			ExitCode int `json:"exit_code"`
		} `json:"result"`
	}
)

// send runs the command. The server logs its notices: on a stream they would end up in the files
// that the agent reads and writes back.
func (e Exec) send(conn *frame.Conn) (int, error) {
	cmd := command{Env: map[string][]byte{}, Direct: true, MergeOutput: OutputIsMerged(os.Stdout, os.Stderr)}
	for _, arg := range e.Argv {
		cmd.Argv = append(cmd.Argv, []byte(arg))
	}
	for name, value := range e.Env {
		cmd.Env[name] = []byte(value)
	}
	call, err := json.Marshal(request{Op: "exec", Via: "docker", Task: []byte(e.Task), Input: e.Stdin, Command: cmd})
	if err != nil {
		return 0, err
	}
	streams := frame.Streams{Stdout: os.Stdout, Stderr: os.Stderr}
	if e.Stdin {
		streams.Stdin = os.Stdin
	}
	payload, err := conn.Exchange(context.Background(), call, streams)
	var answer reply
	if err == nil {
		err = json.Unmarshal(payload, &answer)
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("%w during the command, which may have run in part and was not run again", err)
	case answer.Error != nil:
		return 0, errors.New(answer.Error.Message)
	}
	return answer.Result.ExitCode, nil
}
