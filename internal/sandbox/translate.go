package sandbox

import (
	"cmp"
	"context"
	"io"
	"strings"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/shell"
	"hermes-supervisor/internal/text/shellquote"
)

// translate rewrites a request into what the link's sandboxd understands.
func (l *link) translate(ctx context.Context, request wire.Request) (wire.Request, error) {
	if len(request.Command.Argv) > 0 && !l.welcome.Can(wire.CanRunDirect) {
		environ, err := l.containerEnv(ctx)
		if err != nil {
			return request, err
		}
		request = directAsLine(request, environ)
	}
	if cmd := &request.Command; cmd.MergeOutput && !l.welcome.Can(wire.CanMergeOutput) {
		cmd.Line, cmd.MergeOutput = "exec 2>&1; "+cmd.Line, false
	}
	return request, nil
}

// directAsLine has a shell drop its state and become the program. The variables go as Once, which
// lies above that state, and keeps secrets out of any argv.
func directAsLine(request wire.Request, environ []string) wire.Request {
	cmd := &request.Command
	env := shell.DirectEnv(environ, *cmd)
	line := shell.UnsetAllBut(env)
	if file, set := env["BASH_ENV"]; set {
		line += "BASH_ENV=" + shellquote.Word(file) + "; "
	}
	env["BASH_ENV"] = "" // The file is for the program, not for the shell around it.
	cmd.Line, cmd.Argv, cmd.Once = wire.Exact(line+"exec "+quoteAll(cmd.Argv)), nil, pairs(env)
	// The shell's folder counts only while Start is spelt as it was when the shell began.
	request.Start += "/./."
	return request
}

// maxEnviron bounds what is read of sandboxd's environment. Linux passes no more to a program.
const maxEnviron = 2 << 20

// containerEnv reads sandboxd's own environment, once for each link.
func (l *link) containerEnv(ctx context.Context) ([]string, error) {
	if known := l.environ.Load(); known != nil {
		return *known, nil
	}
	var text strings.Builder
	err := l.query(ctx, operation{
		request: wire.Request{Op: wire.OpRead, Path: "/proc/self/environ"},
		stdout:  &boundedWriter{sink: &text, room: maxEnviron},
	})
	if err != nil {
		return nil, err
	}
	environ := strings.Split(text.String(), "\x00")
	l.environ.Store(&environ)
	return environ, nil
}

// query carries out an operation on this link, with no recovery.
func (l *link) query(ctx context.Context, op operation) error {
	l.use()
	c := &call{link: l}
	defer c.close()
	refusal, err := c.ask(ctx, op.request)
	if err == nil && refusal == nil {
		_, err = c.run(ctx, op)
	}
	return cmp.Or(err, refusal)
}

// boundedWriter fails once it is given more than it has room for.
type boundedWriter struct {
	sink io.Writer
	room int
}

func (w *boundedWriter) Write(p []byte) (int, error) {
	if w.room -= len(p); w.room < 0 {
		return 0, Errorf(CodeTooLarge, "sandboxd's answer is too large")
	}
	return w.sink.Write(p)
}
