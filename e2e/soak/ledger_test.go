//go:build e2e

package soak_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"hermes-supervisor/internal/logs"
)

const lineSize = 100

func numberedLine(number int) string {
	return fmt.Sprintf("%09d %s\n", number, strings.Repeat(string(rune('a'+number%26)), lineSize-11))
}

// ledger requires one copy of the numbered lines to be whole and in order.
type ledger struct {
	// inFile says that each line has a timestamp, and each gap a note of its size.
	inFile      bool
	unfinished  string
	last, noted int
	seen        int
}

func (l *ledger) take(data []byte) error {
	text := l.unfinished + string(data)
	whole := strings.LastIndexByte(text, '\n') + 1
	l.unfinished = text[whole:]
	for line := range strings.Lines(text[:whole]) {
		if err := l.enter(line); err != nil {
			return fmt.Errorf("after line %d, %w: %q", l.last, err, line)
		}
	}
	return nil
}

func (l *ledger) enter(line string) error {
	if l.inFile {
		stamp, text, _ := strings.Cut(line, " ")
		if _, err := time.Parse(logs.TimeLayout, stamp); err != nil {
			return fmt.Errorf("no timestamp: %w", err)
		}
		if note, is := strings.CutPrefix(text, "supervisor: WARNING lost "); is {
			count, err := strconv.Atoi(strings.Fields(note)[0])
			l.noted += count
			return err
		}
		line = text
	}
	digits, _, _ := strings.Cut(line, " ")
	number, err := strconv.Atoi(digits)
	switch gap := number - l.last - 1; {
	case err != nil || line != numberedLine(number):
		return fmt.Errorf("a broken line of %d bytes", len(line))
	case gap < 0:
		return fmt.Errorf("line %d is out of order", number)
	case l.inFile && gap != l.noted:
		return fmt.Errorf("%d lines are missing and %d noted", gap, l.noted)
	}
	l.last, l.noted = number, 0
	l.seen++
	return nil
}

func TestTheLedgerTakesOnlyWholeLinesInOrderWithTheirGapsNoted(t *testing.T) {
	const stamp, note = "2026-01-02T03:04:05.000000Z ", "supervisor: WARNING lost 2 log lines here\n"
	one, two, four := numberedLine(1), numberedLine(2), numberedLine(4)
	for _, c := range []struct {
		lines []string
		want  string
	}{
		{[]string{one, two}, "<nil>"},
		{[]string{one, note, four}, "<nil>"},
		{[]string{one, four}, "2 lines are missing and 0 noted"},
		{[]string{one, note, two}, "0 lines are missing and 2 noted"},
		{[]string{one, one}, "out of order"},
		{[]string{one[:50], two}, "broken"},
		{[]string{one + two}, "no timestamp"},
	} {
		l := ledger{inFile: true}
		if err := l.take([]byte(stamp + strings.Join(c.lines, stamp))); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%q gave %v, want %s", c.lines, err, c.want)
		}
	}
}
