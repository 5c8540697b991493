package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strings"

	"hermes-supervisor/internal/logs/history"
	"hermes-supervisor/internal/text/truncate"
)

type logPrinter struct {
	out                   *bufio.Writer
	json, named, terminal bool
	width                 int
}

func (p *logPrinter) print(lines []history.Line) error {
	encoder := json.NewEncoder(p.out)
	encoder.SetEscapeHTML(false)
	for _, line := range lines {
		if p.json {
			if err := encoder.Encode(line); err != nil {
				return err
			}
			continue
		}
		if p.named {
			p.width = max(p.width, len(line.Source))
			fmt.Fprintf(p.out, "%-*s | ", p.width, truncate.OneLine(line.Source))
		}
		if p.terminal {
			line.Raw = forTerminal(line.Raw)
		}
		_, _ = p.out.WriteString(line.Raw) // Flush reports the first error.
		_ = p.out.WriteByte('\n')
	}
	return p.out.Flush()
}

// forTerminal keeps a line's colours and tabs, and neutralises all other control sequences.
func forTerminal(text string) string {
	var safe strings.Builder
	reset := ""
	for text = strings.TrimSuffix(text, "\r"); text != ""; {
		n := history.ColourLength(text)
		switch {
		case n > 0:
			reset = "\x1b[0m"
			safe.WriteString(text[:n])
		case text[0] == '\t':
			n = 1
			safe.WriteByte('\t')
		default:
			if n = strings.IndexAny(text[1:], "\x1b\t") + 1; n == 0 {
				n = len(text)
			}
			safe.WriteString(truncate.OneLine(text[:n]))
		}
		text = text[n:]
	}
	return safe.String() + reset
}
