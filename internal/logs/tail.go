package logs

import (
	"bytes"
	"strings"
)

const (
	tailLines   = 20
	tailLineMax = 1 << 10
)

// tail holds a stream's last lines, each ended by a newline.
type tail struct {
	text  []byte
	count int
}

// add takes whole lines.
func (t *tail) add(lines []byte) {
	start, count := len(lines), 0
	for ; start > 0 && count < tailLines; count++ {
		start = bytes.LastIndexByte(lines[:start-1], '\n') + 1
	}
	kept := t.text
	for t.count += count; t.count > tailLines; t.count-- {
		kept = kept[bytes.IndexByte(kept, '\n')+1:]
	}
	t.text = append(t.text[:0], kept...)
	for line := range bytes.Lines(lines[start:]) {
		t.text = append(append(t.text, line[:min(len(line)-1, tailLineMax)]...), '\n')
	}
}

func (t *tail) clone() tail { return tail{bytes.Clone(t.text), t.count} }

func (t *tail) lines(n int) []string {
	if t.count == 0 || n <= 0 {
		return nil
	}
	all := strings.Split(string(t.text[:len(t.text)-1]), "\n")
	return all[max(0, len(all)-n):]
}
