package overlay

import (
	"os"
	"strconv"
	"strings"

	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
)

// ForgetExitCode removes an exit code that a script has left, because a later cause has one of its own.
func (o *Overlay) ForgetExitCode() {
	if o.tools != "" || o.active {
		_ = privilege.AsRoot(func() error { return os.Remove(paths.S6ExitCode) }) // Mostly there is none.
	}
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
