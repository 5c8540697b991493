package standin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"hermes-supervisor/internal/sandbox/remote/frame"
	"hermes-supervisor/internal/sys/pipesize"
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

// send runs the command. The server logs its notices: on a stream they would end up in the files
// that the agent reads and writes back.
func (e Exec) send(conn *frame.Conn) (int, error) {
	streams := frame.Streams{Stdout: pipesize.Of(os.Stdout), Stderr: os.Stderr}
	if e.Stdin {
		streams.Stdin = pipesize.Of(os.Stdin)
	}
	// There is no timeout: the agent keeps its own.
	result, err := conn.Exec(context.Background(), frame.Command{
		Via: "docker", Task: e.Task, Argv: e.Argv, Env: e.Env, Timeout: new(time.Duration(0)),
		Direct: true, MergeOutput: OutputIsMerged(os.Stdout, os.Stderr),
	}, streams)
	if _, answered := errors.AsType[*frame.Error](err); err != nil && !answered {
		err = fmt.Errorf("%w during the command, which may have run in part and was not run again", err)
	}
	return result.ExitCode, err
}
