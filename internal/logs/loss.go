package logs

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// These are the causes of lost lines, other than failed system calls.
var (
	errReaderStuck = errors.New("its reader is stuck")
	errDiskStuck   = errors.New("the disk does not answer")
	errTooSlow     = errors.New("it did not keep up")
	errEarly       = errors.New("they came before the file was known")
)

const (
	firstReport       = time.Second
	maxReportInterval = time.Minute
)

// loss counts and reports the lines that one destination lost. The first report comes after a second; the
// interval then doubles while the trouble lasts, and a last report comes soon after it ends.
type loss struct {
	where  string
	notice func(string)
	// carriesNotices marks a destination to which the reports themselves go. It reports only at the start and
	// end of the trouble; otherwise each lost report would cause another.
	carriesNotices bool

	mu    sync.Mutex
	lines int
	cause error
	timer *time.Timer
	// wait is the current interval between reports, or 0 while nothing is being lost.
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
		l.wait = min(max(2*l.wait, firstReport), maxReportInterval)
		l.timer = time.AfterFunc(l.wait, l.report)
	}
}

// recovered is called after each successful write.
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

// report logs the number of lines lost since the last report. The caller must hold no lock.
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
