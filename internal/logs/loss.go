package logs

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// Reasons for a loss, beside the errors of system calls.
var (
	errReaderStuck = errors.New("its reader is stuck")
	errDiskStuck   = errors.New("the disk does not answer")
	errTooSlow     = errors.New("it did not keep up")
	errEarly       = errors.New("they came before the file was known")
)

const (
	firstReport = time.Second
	rareReport  = time.Minute
)

// loss counts the lines that one destination lost, and reports them: soon at first, then at
// doubling intervals while the trouble lasts, and soon again when it ends.
type loss struct {
	where  string
	notice func(string)
	// carriesNotices marks a destination of the notices themselves. It reports only as trouble
	// begins and ends, or each lost notice would cause the next.
	carriesNotices bool

	mu    sync.Mutex
	lines int
	cause error
	timer *time.Timer
	// wait is the interval in force; 0 while all is well.
	wait time.Duration
}

func (l *loss) add(lines int, cause error) {
	if lines == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines, l.cause = l.lines+lines, cause
	if l.timer == nil && (l.wait == 0 || !l.carriesNotices) {
		l.wait = min(max(2*l.wait, firstReport), rareReport)
		l.timer = time.AfterFunc(l.wait, l.report)
	}
}

// recovered is called after each write that worked.
func (l *loss) recovered() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lines > 0 && (l.timer == nil || l.wait > firstReport) {
		if l.timer != nil {
			l.timer.Stop()
		}
		l.timer = time.AfterFunc(firstReport, l.report)
	}
	l.wait = 0
}

// report gives notice of the lines lost since the last report. The caller holds no lock.
func (l *loss) report() {
	l.mu.Lock()
	lines, cause := l.lines, l.cause
	if l.timer != nil {
		l.timer.Stop()
	}
	l.lines, l.timer = 0, nil
	l.mu.Unlock()
	if lines > 0 {
		l.notice(fmt.Sprintf("lost %s for %s: %v", countLines(lines), l.where, cause))
	}
}

func countLines(n int) string {
	if n == 1 {
		return "1 log line"
	}
	return fmt.Sprintf("%d log lines", n)
}
