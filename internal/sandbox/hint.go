package sandbox

import (
	"bytes"
	"io"
	"regexp"
	"sync"
)

const terminalHint = "the command seems to need a terminal. Run it as a job that has one, and type into that: " +
	"tty=true in MCP and the API, or `hermes sandbox exec --background -t`"

// wantsTerminal matches what programs print, in lower case, when they have no terminal or no one to ask.
var wantsTerminal = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(not (to |from |on |in |connected to |attached to )?|isn't |must be (connected to |run (from|in) )?|(requires?|needs?) )an? (interactive )?(tty|terminal)\b` +
		`|\bno (controlling )?(tty|terminal)\b|terminal is (required|dumb)|error opening terminal|failed tty get|term environment variable not set` +
		`|/dev/tty\b.*no such device|could not read (username|password).*no such device|inappropriate ioctl for device|raw mode is not supported` +
		`|problem with the editor|vim: error reading input|can not control echo|eof when reading a line|enter passphrase|password: .*authentication (failure|token)`)
})

// tail passes on what is written to it, and keeps the end.
type tail struct {
	sink io.Writer
	last []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const kept = 2048
	t.last = append(t.last, p[max(0, len(p)-kept):]...)
	t.last = t.last[:copy(t.last, t.last[max(0, len(t.last)-kept):])]
	return t.sink.Write(p)
}

// watchForHint returns a function that says, once a command has failed, whether its last output asked
// for a terminal. A direct command gets no hint: its caller expects the streams of `docker exec`.
func (op *operation) watchForHint(cmd Command) func() bool {
	if cmd.Background || cmd.Direct || cmd.Terminal != nil {
		return func() bool { return false }
	}
	stdout, stderr := &tail{sink: op.stdout}, &tail{sink: op.stderr}
	op.stdout, op.stderr = stdout, stderr
	return func() bool { return asksForTerminal(stderr.last) || asksForTerminal(stdout.last) }
}

func asksForTerminal(output []byte) bool {
	return len(output) > 0 && wantsTerminal().Match(bytes.ToLower(output))
}
