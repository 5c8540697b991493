// Package calls answers the `docker` stand-in's calls in hermesctl: all but an exec that finds its
// sandbox server up.
package calls

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"hermes-supervisor/internal/cli/standin"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/version"
)

// Docker answers the calls.
type Docker struct {
	Volume profiles.Volume
	// Current returns the caller's own profile, for a call whose labels name none.
	Current func() (profiles.Profile, error)
	// Open returns a profile's sandboxes. They are closed after the call.
	Open func(profiles.Profile) sandbox.Service
	// Check finds the mistakes in settings that show without an engine.
	Check func(settings.Settings) error
	// Busy reports whether a command runs in any of a profile's sandboxes.
	Busy func(context.Context, profiles.Profile) bool
	// HasServer reports whether a profile has a sandbox server, or can have one started.
	HasServer func(context.Context, profiles.Profile) (bool, error)

	Stdin, Stdout, Stderr *os.File
}

// Call answers one command line. The exit code is that of an exec's command, and otherwise 0.
func (d Docker) Call(ctx context.Context, args []string) (int, error) {
	if len(args) == 0 {
		return 0, standin.Unsupported("`docker` with no command")
	}
	verb, args := args[0], args[1:]
	if verb == "image" && len(args) > 0 {
		verb, args = verb+" "+args[0], args[1:]
	}
	switch verb {
	case "exec":
		return d.exec(ctx, args)
	case "run":
		return 0, d.run(ctx, args)
	case "ps":
		return 0, d.list(ctx, args)
	case "start":
		return 0, d.start(ctx, args)
	case "stop", "rm":
		return 0, d.remove(ctx, verb, args)
	case "inspect":
		return 0, d.inspect(args)
	case "version":
		return 0, d.answerFixed(verb, args, 0, "", "hermes-supervisor "+version.Version+", standing in for the docker CLI")
	case "info":
		// Any driver but overlay2 keeps the agent from probing for a disk quota, which the backend applies.
		return 0, d.answerFixed(verb, args, 0, "{{.Driver}}", "hermes-supervisor")
	case "image inspect":
		// The agent only chooses flags by this, and the backend chooses those itself.
		return 0, d.answerFixed(verb, args, 1, "{{json .Config.Entrypoint}}", "null")
	}
	return 0, standin.Unsupported(fmt.Sprintf("the call %.60q", "docker "+verb))
}

// answerFixed answers a call that has one form, with this many words and this format.
func (d Docker) answerFixed(verb string, args []string, words int, format, answer string) error {
	asked, _, err := parseFormat(verb, args, words)
	if err != nil {
		return err
	}
	if asked != format {
		return unknownFormat(verb, asked)
	}
	_, err = fmt.Fprintln(d.Stdout, answer)
	return err
}

// parseFormat reads a call that takes --format and a fixed number of words.
func parseFormat(verb string, args []string, count int) (format string, words []string, err error) {
	flags, words, err := standin.Syntax{Call: verb, Valued: []string{"--format -f"}, Interspersed: true}.Parse(args)
	if err == nil && len(words) != count {
		err = standin.Unsupported(fmt.Sprintf("`docker %s` with %d arguments", verb, len(words)))
	}
	for _, flag := range flags {
		format = flag.Value
	}
	return format, words, err
}

func unknownFormat(verb, format string) error {
	if format == "" {
		return standin.Unsupported("`docker " + verb + "` without --format")
	}
	return standin.Unsupported(fmt.Sprintf("the format %.80q of `docker %s`", format, verb))
}

// with calls use with the sandboxes of a profile.
func (d Docker) with(p profiles.Profile, use func(sandbox.Service) error) error {
	service := d.Open(p)
	return errors.Join(use(service), service.Close())
}

func (d Docker) exec(ctx context.Context, args []string) (code int, err error) {
	call, err := standin.ParseExec(args, os.LookupEnv)
	if err != nil {
		return 0, err
	}
	p, err := d.Volume.Get(call.Profile)
	if err != nil {
		return 0, err
	}
	cmd := sandbox.Command{
		Task: call.Task, Argv: call.Argv, Env: call.Env, Timeout: new(time.Duration(0)),
		Direct: true, MergeOutput: standin.OutputIsMerged(d.Stdout, d.Stderr),
	}
	streams := sandbox.Streams{Stdout: d.Stdout, Stderr: d.Stderr}
	if call.Stdin {
		streams.Stdin = d.Stdin
	}
	err = d.with(p, func(service sandbox.Service) error {
		result, err := service.Exec(ctx, cmd, streams)
		code = result.ExitCode
		return err
	})
	return code, err
}
