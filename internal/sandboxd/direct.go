package sandboxd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/shell"
)

// beginDirect runs a request's program once the client has said go. It costs one fork, and waits
// for no login shell.
func (s *server) beginDirect(c *channel, l launch) (*command, error) {
	asked := c.request.Command
	cmd := &command{child: &child{fed: true}, shellDir: resolve("/", string(c.request.Start)), hits: s.limits.Hits()}
	var err error
	if l.dir, err = workdir(cmd.shellDir, asked.Workdir); err != nil {
		return nil, err
	}
	if err := c.ready(); err != nil {
		return nil, err
	}
	cmd.notices = s.trust.apply(s.at, &asked, nil)
	l.env = shell.DirectEnv(os.Environ(), asked)
	argv := make([]string, len(asked.Argv))
	for i, arg := range asked.Argv {
		argv[i] = string(arg)
	}
	path, err := findProgram(argv[0], l)
	if err == nil {
		err = s.start(cmd.child, l, path, argv)
	}
	if err == nil {
		return cmd, nil
	}
	failure := cannotStart(err)
	failure.NotStarted = true
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.ENOENT, syscall.ENOTDIR, syscall.ENAMETOOLONG:
		failure.Message = fmt.Sprintf("%.500s: command not found", argv[0])
		return nil, &unrunnableError{failure, wire.Exit{Code: codeNotFound, Cwd: cmd.shellDir}}
	case syscall.EACCES, syscall.ENOEXEC, syscall.EISDIR, syscall.ELOOP:
		failure.Message = fmt.Sprintf("%.500s: %v", argv[0], errno)
		return nil, &unrunnableError{failure, wire.Exit{Code: codeNotExecutable, Cwd: cmd.shellDir}}
	default:
		return nil, failure
	}
}

// defaultPath is what Docker gives a container whose image sets no PATH.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// findProgram searches the command's PATH. exec.LookPath would search the server's.
func findProgram(name string, l launch) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(cmp.Or(l.env["PATH"], defaultPath)) {
		path := filepath.Join(resolve(l.dir, dir), name)
		if syscall.Access(path, unix.X_OK) == nil && !isFolder(path) {
			return path, nil
		}
	}
	return "", syscall.ENOENT
}

// unrunnableError is a program that is missing or not executable. For a command in the foreground
// that is a result, as it is in a shell.
type unrunnableError struct {
	*wire.FailureError
	exit wire.Exit
}

func (u *unrunnableError) Unwrap() error { return u.FailureError }

func (u *unrunnableError) answer(c *channel) (wire.Done, error) {
	kind := wire.KindStderr
	if c.request.Command.Terminal != nil {
		kind = wire.KindStdout
	}
	_, err := fmt.Fprintln(c.out.Stream(kind), u.Message)
	return wire.Done{Exit: u.exit}, err
}
