package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/charmbracelet/x/ansi"

	"hermes-supervisor/internal/text/truncate"
)

const (
	// progressDelay hides the progress line for quick operations, where it would only flicker.
	progressDelay = 400 * time.Millisecond
	progressEvery = 120 * time.Millisecond
	eraseLine     = "\r\x1b[K"
)

// drawable reports whether f is a terminal that understands escapes.
func drawable(f *os.File) bool { return os.Getenv("TERM") != "dumb" && isTerminal(f) }

// progress shows a spinner, a message and the elapsed time on standard error, if that is a terminal. Call
// done before printing anything but a notice. It erases the line, and is safe to call twice.
func (s *session) progress(doing string) (done func()) {
	return s.changingProgress(func() string { return doing })
}

// changingProgress is like progress, but calls doing for each frame, from another goroutine.
func (s *session) changingProgress(doing func() string) (done func()) {
	if !drawable(s.errOut) {
		return func() {}
	}
	stop, started := make(chan struct{}), time.Now()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer s.printOverProgress("", false)
		for frame, wait := 0, progressDelay; ; frame, wait = frame+1, progressEvery {
			select {
			case <-stop:
				return
			case <-time.After(wait):
			}
			line := fmt.Sprintf("%c %s (%s)", `|/-\`[frame%4], truncate.OneLine(doing()), age(started))
			// A line that wrapped could not be erased.
			s.printOverProgress(ansi.Truncate(line, max(columns(s.errOut), 40)-1, "…"), true)
		}
	}()
	return func() {
		select {
		case stop <- struct{}{}:
			<-stopped
		case <-stopped:
		}
	}
}

// printOverProgress writes to standard error in place of the progress line, if one is showing.
func (s *session) printOverProgress(text string, isProgress bool) {
	s.errLine.Lock()
	defer s.errLine.Unlock()
	if s.progressShows {
		text = eraseLine + text
	}
	if s.progressShows = isProgress; text != "" {
		fmt.Fprint(s.errOut, text)
	}
}
