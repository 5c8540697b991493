package reaper

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/safefile"
)

// explain turns the bare error number of a failed start into its likely cause and the fix.
func explain(cmd Command, program string, err error) error {
	switch {
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ENOTDIR):
		return explainMissing(cmd, program)
	case errors.Is(err, syscall.EACCES):
		where := ""
		if cmd.Dir != "" {
			where = " and enter " + cmd.Dir
		}
		return exitcode.Errorf(exitcode.NotExecutable, "%s: %w; uid %d must be able to execute it (chmod +x)%s", program, err, cmd.User.UID, where)
	case errors.Is(err, syscall.EPERM):
		return exitcode.Errorf(exitcode.NotExecutable, "cannot become uid %d: %w; the container needs the SETUID and SETGID capabilities (--cap-add)", cmd.User.UID, err)
	case errors.Is(err, syscall.EAGAIN):
		return exitcode.Errorf(exitcode.NotExecutable, "cannot fork: %w; the process limit is reached (--pids-limit, ulimit -u)", err)
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return exitcode.Errorf(exitcode.NotExecutable, "cannot fork: %w; raise the descriptor limit (--ulimit nofile)", err)
	}
	return exitcode.Errorf(exitcode.NotExecutable, "%s: %w", program, err)
}

func explainMissing(cmd Command, program string) error {
	if err := lookAs(cmd.User, func() error { return checkDir(cmd.Dir) }); err != nil {
		return err // The folder has gone since it was looked at.
	}
	var line []byte
	err := lookAs(cmd.User, func() (err error) {
		line, err = firstLine(inDir(cmd.Dir, program))
		return err
	})
	interpreter, script := strings.CutPrefix(string(line), "#!")
	switch {
	case err != nil:
		return exitcode.Errorf(exitcode.NotFound, "%s: no such file", program)
	case script && strings.HasSuffix(interpreter, "\r"):
		return exitcode.Errorf(exitcode.NotFound, "%s has Windows line ends, which break its #! line; save it with LF (dos2unix)", program)
	case script:
		return exitcode.Errorf(exitcode.NotFound, "%s needs the interpreter %q, which is not installed", program, strings.TrimSpace(interpreter))
	}
	return exitcode.Errorf(exitcode.NotFound, "%s needs a dynamic loader that is not installed; it was built for another system", program)
}

// isScript reports whether a file that the kernel will not run is text, which a shell would run.
func isScript(path string) bool {
	line, err := firstLine(path)
	return err != nil || bytes.IndexByte(line, 0) < 0
}

func firstLine(path string) ([]byte, error) {
	f, err := safefile.Open(path, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, 256))
	line, _, _ := bytes.Cut(head, []byte("\n"))
	return line, err
}
