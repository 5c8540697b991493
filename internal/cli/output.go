package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"hermes-supervisor/internal/text/truncate"
)

// jsonFlag adds --json to a command.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// colour is an ANSI colour code.
type colour string

const (
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	faint  colour = "2"
)

// paint colours text for standard output, only on a terminal and never with NO_COLOR.
func (s *session) paint(c colour, text string) string {
	if c == "" || os.Getenv("NO_COLOR") != "" || !drawable(s.out) {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// printTable prints rows in aligned columns under a header. A cell that holds a state is coloured.
func (s *session) printTable(header []string, rows [][]string) {
	s.printLines(s.tableLines(header, rows))
}

// tableLines formats the header and the rows as aligned lines. The last column is not padded.
func (s *session) tableLines(header []string, rows [][]string) []string {
	rows = append([][]string{header}, rows...)
	widths := make([]int, len(header))
	for _, row := range rows {
		for i := range row {
			row[i] = truncate.OneLine(row[i])
			widths[i] = max(widths[i], ansi.StringWidth(row[i]))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-ansi.StringWidth(cell))
			switch header[i] {
			case "STATE":
				cell = s.paint(stateColour(cell), cell)
			case "PID", "RESTARTS", "CPU", "MEMORY", "PIDS", "DISK", "EXIT", "OUTPUT":
				cell, padding = padding+cell, ""
			}
			if lines[n] += cell; i < len(row)-1 {
				lines[n] += padding + "  "
			}
		}
	}
	return lines
}

func (s *session) printLines(lines []string) {
	var text strings.Builder
	for line := range strings.SplitSeq(strings.Join(lines, "\n"), "\n") {
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	fmt.Fprint(s.out, text.String())
}

// columns returns the width of the terminal f, or 0 if f is not a terminal.
func columns(f *os.File) int {
	width, _, err := term.GetSize(int(f.Fd()))
	if err != nil {
		return 0
	}
	return width
}

func stateColour(state string) colour {
	switch state {
	case "running", "done", "scheduled":
		return green
	case "waiting", "starting", "stopping", "degraded", "paused":
		return yellow
	case "backoff", "failed":
		return red
	case "stopped", "exited", "sleeping":
		return faint
	}
	return ""
}
