package overlay

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
)

// SetExitCode replaces the exit code that a script may have left, because a later cause has one of its own.
// Finish scripts read it, and may change it again.
func (o *Overlay) SetExitCode(code int) {
	if o.tools == "" && !o.active {
		return
	}
	o.Flush()
	_ = privilege.AsRoot(func() error { return writeExitCode(code) }) // Without the file, the caller's own code counts.
}

// writeExitCode leaves no file if it fails. It makes a new one, so it follows no link that a script has put there.
func writeExitCode(code int) error {
	next := paths.S6ExitCode + ".new"
	_ = os.Remove(next) // Mostly there is none.
	f, err := os.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		_, err = fmt.Fprintln(f, code)
		err = errors.Join(err, f.Close())
	}
	if err == nil {
		return os.Rename(next, paths.S6ExitCode)
	}
	return errors.Join(err, os.Remove(paths.S6ExitCode))
}

// ExitCode returns the exit code that a script has left, or otherwise.
func (o *Overlay) ExitCode(otherwise int) int {
	var text []byte
	read := func() (err error) {
		text, err = safefile.ReadText(paths.S6ExitCode)
		return err
	}
	if (o.tools == "" && !o.active) || privilege.AsRoot(read) != nil {
		return otherwise
	}
	code, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 31)
	if err != nil {
		o.Log.Warn().Int("exit_code", otherwise).Msg(paths.S6ExitCode + " does not hold a number, and is ignored")
		return otherwise
	}
	return int(code % 256) // As exit(2) cuts it: finish scripts pass on the 256 that stands for a signal.
}
