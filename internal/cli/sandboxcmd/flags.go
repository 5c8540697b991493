// Package sandboxcmd is the part of the `hermes sandbox` commands that hermesctl and fastctl share: their
// flags, their streams and their exit status. It links little, and so not package sandbox.
package sandboxcmd

import (
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"hermes-supervisor/internal/text/parse"
)

// defaultTask is sandbox.DefaultTask.
const defaultTask = "default"

// ProfileFlag adds -p, which every command takes.
func ProfileFlag(flags *pflag.FlagSet, profile *string) {
	flags.StringVarP(profile, "profile", "p", "", `the profile (default: $HERMES_PROFILE, else the agent's active profile, else "default")`)
}

// TaskFlag adds --task.
func TaskFlag(flags *pflag.FlagSet, task *string) {
	flags.StringVar(task, "task", defaultTask, "the task; each has a sandbox of its own")
}

// Place is where a command or a shell runs.
type Place struct {
	Task, Workdir string
	Env           map[string]string
}

// AddFlags adds the flags that exec and shell share.
func (p *Place) AddFlags(flags *pflag.FlagSet) {
	TaskFlag(flags, &p.Task)
	flags.StringVarP(&p.Workdir, "workdir", "w", "", "the folder to run in, this once")
	p.Env = map[string]string{}
	flags.VarP(variables(p.Env), "env", "e", "set a variable, this once; NAME alone passes on its value here")
}

// Exec is the command line of `hermes sandbox exec`.
type Exec struct {
	Place
	Line                        string
	Argv                        []string
	Timeout                     *time.Duration
	Background, Stdin, Terminal bool
}

// AddFlags adds its flags. The first other word ends them.
func (e *Exec) AddFlags(flags *pflag.FlagSet) {
	flags.SetInterspersed(false)
	e.Place.AddFlags(flags)
	flags.Var(Duration(&e.Timeout), "timeout", "seconds, or a duration such as 5m; 0 is none (default: terminal.timeout, but none for a job)")
	flags.BoolVar(&e.Background, "background", false, "start it as a job, and print the job's id")
	flags.BoolVarP(&e.Stdin, "interactive", "i", false, "pass standard input on to it; for a job, keep its stdin open")
	flags.BoolVarP(&e.Terminal, "tty", "t", false, "run it on a terminal")
}

// TakeArgs reads the words after the flags. One is a shell line; several are a program and its arguments.
func (e *Exec) TakeArgs(args []string) error {
	if len(args) == 0 || args[0] == "" {
		return errors.New("no command; for example: hermes sandbox exec -- 'uname -a'")
	}
	if e.Argv = args; len(args) == 1 {
		e.Line, e.Argv = args[0], nil
	}
	return nil
}

// variables is a flag that collects NAME=value.
type variables map[string]string

func (variables) Type() string   { return "NAME=value" }
func (variables) String() string { return "" }

func (v variables) Set(text string) error {
	name, value, given := strings.Cut(text, "=")
	if !given {
		value, given = os.LookupEnv(name)
	}
	if !given || name == "" {
		return errors.New("use NAME=value, or the NAME of a variable that is set")
	}
	v[name] = value
	return nil
}

// Duration is a flag that takes seconds or a duration. Its value stays nil when it is not given.
func Duration(value **time.Duration) pflag.Value { return optionalDuration{value} }

type optionalDuration struct{ value **time.Duration }

func (d optionalDuration) Type() string { return "duration" }

func (d optionalDuration) String() string {
	if *d.value == nil {
		return ""
	}
	return (*d.value).String()
}

func (d optionalDuration) Set(text string) error {
	parsed, err := parse.Duration(text)
	if err == nil && parsed < 0 {
		err = errors.New("it is negative")
	}
	*d.value = &parsed
	return err
}
