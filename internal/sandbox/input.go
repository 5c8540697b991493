package sandbox

import (
	"context"
	"slices"
	"strings"

	"hermes-supervisor/internal/sandbox/screen"
)

// The limits of one Input.
const (
	MaxInput = 1 << 20
	MaxKeys  = 1000
)

// Input is what to do to a job's terminal or stdin, in the order of the fields.
type Input struct {
	// Size, unless zero, resizes the terminal.
	Size Size `json:"size,omitzero"`
	// Text is typed as it is. On a terminal each line end is the Enter key.
	Text string `json:"text,omitempty"`
	// Keys has names such as Enter, Up and Ctrl-C.
	Keys []string `json:"keys,omitempty"`
	// EOF closes stdin for good. On a terminal it is Ctrl-D, and more can be typed later.
	EOF bool `json:"eof,omitempty"`
}

// Len counts the bytes of text and the keys.
func (in Input) Len() int { return len(in.Text) + len(in.Keys) }

// OnlyResizes reports whether the input leaves the job's program with nothing to read.
func (in Input) OnlyResizes() bool { return in.Len() == 0 && !in.EOF }

// endsWithCtrlD is how people ask for the end of a pipe, too.
func (in Input) endsWithCtrlD() bool {
	return len(in.Keys) > 0 && screen.Key(in.Keys[len(in.Keys)-1], false) == "\x04"
}

// Ends reports whether the input asks for the end of the job's input.
func (in Input) Ends(job Job) bool { return in.EOF || !job.TTY && in.endsWithCtrlD() }

func (in Input) check(job Job) error {
	if err := job.checkInteractive(); err != nil {
		return err
	}
	switch {
	case job.State != JobRunning:
		return Errorf(CodeNoInput, "job %s has ended (%s), and takes no more input; its output can still be read", job.ID, job.State)
	case in.OnlyResizes() && in.Size == Size{}:
		return Errorf(CodeInvalid, "there is nothing to type; give text, keys or eof")
	case len(in.Text) > MaxInput || len(in.Keys) > MaxKeys:
		return Errorf(CodeTooLarge, "one write takes %d MB of text and %d keys; send it in parts, or put it in a file", MaxInput>>20, MaxKeys)
	case in.Size != Size{} && !job.TTY:
		return Errorf(CodeNoTerminal, "job %s has no terminal to resize", job.ID)
	}
	// The error gives the key's number, since a password may have been put there by mistake.
	if i := slices.IndexFunc(in.Keys, func(name string) bool { return screen.Key(name, false) == "" }); i >= 0 {
		return Errorf(CodeInvalid, "key %d of %d is not the name of a key, so nothing was typed; pass words as text. A key is %s", i+1, len(in.Keys), screen.KeyNames)
	}
	return nil
}

// Keystrokes checks an input, and returns the bytes of its text and keys. A new part starts where a
// pause is needed, so that a program does not take Escape and the next key for one sequence.
func Keystrokes(ctx context.Context, service Service, job Job, in Input) ([]string, error) {
	if err := in.check(job); err != nil {
		return nil, err
	}
	if !job.TTY {
		return in.forPipe(job)
	}
	application := false
	if screen.DependsOnMode(in.Keys) {
		if _, err := withKeptOutput(ctx, service, job, func(kept []byte) error {
			application = screen.ApplicationKeys(kept)
			return nil
		}); err != nil {
			return nil, err
		}
	}
	parts := []string{strings.NewReplacer("\r\n", "\r", "\n", "\r").Replace(in.Text)}
	for _, name := range in.Keys {
		if strings.HasSuffix(parts[len(parts)-1], "\x1b") {
			parts = append(parts, "")
		}
		parts[len(parts)-1] += screen.Key(name, application)
	}
	return parts, nil
}

func (in Input) forPipe(job Job) ([]string, error) {
	if in.endsWithCtrlD() {
		in.Keys = in.Keys[:len(in.Keys)-1]
	}
	var keys strings.Builder
	for i, name := range in.Keys {
		key := strings.ReplaceAll(screen.Key(name, false), "\r", "\n")
		if c := key[0]; c < ' ' && c != '\n' && c != '\t' || c == '\x7f' {
			return nil, Errorf(CodeNoTerminal, "key %d of %d needs a terminal, and job %s has only an open stdin, so nothing was typed; send text, end the input, or kill the job", i+1, len(in.Keys), job.ID)
		}
		keys.WriteString(key)
	}
	return []string{in.Text + keys.String()}, nil
}
