// Package screen stands in for the terminal of a job: it works out from the job's output what the
// screen shows, and what each key sends. It keeps nothing between calls, so the result does not depend
// on which process saw the output first. The output is untrusted.
package screen

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
)

const (
	// renderTimeout bounds the work on output that is made to be slow. What is left then is skipped,
	// up to its last pieces.
	renderTimeout = 2 * time.Second
	pieceSize     = 512
	lastPieces    = 8
	// maxReplay is how much output goes through the emulator, after the lines that only scroll by are dropped.
	maxReplay = 1 << 20
	// maxCell bounds the combining marks on one character.
	maxCell = 32
)

// Picture is what a terminal shows.
type Picture struct {
	// Text has a line for each row, without the blanks at the ends of rows and the empty rows at the bottom.
	Text string
	// Row and Col are the cursor's position, counted from 1.
	Row, Col int
	// FullScreen is set while a program such as an editor has the alternate screen.
	FullScreen bool
	// Reply is what a terminal would send for a query with which the output ends.
	Reply string
}

// Render plays output on a terminal of this size.
func Render(output []byte, rows, cols int) (Picture, error) {
	asked := len(output) - len(finalQuery(output))
	return play(latest(withoutScrolledLines(output[:asked], rows), maxReplay), output[asked:], rows, cols)
}

func play(output, query []byte, rows, cols int) (p Picture, err error) {
	e := vt.NewEmulator(cols, rows)
	e.SetScrollbackSize(1)
	LimitRepeats(e, max(rows, cols))
	replies := make(chan string, 1)
	go func() { replies <- readReply(e) }()
	defer func() {
		CloseInput(e)
		p.Reply = <-replies
		if fault := recover(); fault != nil {
			p, err = Picture{}, fmt.Errorf("the terminal could not show the output: %v", fault)
		}
	}()
	for deadline := time.Now().Add(renderTimeout); len(output) > 0; {
		if len(output) > 2*lastPieces*pieceSize && time.Now().After(deadline) {
			output = latest(output, lastPieces*pieceSize)
		}
		n := pieceLength(output)
		_, _ = e.Write(output[:n]) // It fails only once closed.
		output = output[n:]
	}
	e.SendText(replyMark)
	_, _ = e.Write(query)
	cursor := e.CursorPosition()
	return Picture{Text: text(e), Row: cursor.Y + 1, Col: cursor.X + 1, FullScreen: e.IsAltScreen()}, nil
}

// pieceLength ends a piece before a control character if there is one, because the emulator does not
// join a letter and its accent across writes.
func pieceLength(output []byte) int {
	if len(output) <= pieceSize {
		return len(output)
	}
	if n := bytes.LastIndexAny(output[:pieceSize], " \r\n\x1b"); n > 0 {
		return n
	}
	return pieceSize
}

// replyMark separates the emulator's replies to old queries from the one that is wanted.
const replyMark = "\x00"

// readReply takes all that the emulator sends, which would block otherwise.
func readReply(e *vt.Emulator) string {
	var reply []byte
	for buffer, wanted := make([]byte, 256), false; ; {
		n, err := e.Read(buffer)
		switch {
		case err != nil:
			return string(reply)
		case wanted:
			reply = append(reply, buffer[:n]...)
		default:
			wanted = string(buffer[:n]) == replyMark
		}
	}
}

func text(e *vt.Emulator) string {
	rows := make([]string, e.Height())
	for y := range rows {
		var row strings.Builder
		for x := range e.Width() {
			if cell := e.CellAt(x, y); cell != nil {
				row.WriteString(cell.Content[:min(len(cell.Content), maxCell)])
			}
		}
		rows[y] = strings.TrimRight(strings.ToValidUTF8(row.String(), ""), " ")
	}
	return strings.TrimRight(strings.Join(rows, "\n"), "\n")
}

// LimitRepeats caps the repeat count of the sequences that have one, which could be in the billions.
// It also keeps margins that were set for a larger screen within this one, or the emulator would panic.
func LimitRepeats(e *vt.Emulator, most int) {
	for _, command := range "b@ILMPSTXZ" {
		e.RegisterCsiHandler(int(command), func(params ansi.Params) bool {
			if count, _, _ := params.Param(0, 1); count > most {
				params[0] = ansi.Param(most)
			}
			return false
		})
	}
	for command, edge := range map[int]func() int{'r': e.Height, 's': e.Width} {
		e.RegisterCsiHandler(command, func(params ansi.Params) bool {
			if margin, _, _ := params.Param(1, 0); margin > edge() {
				params[1] = ansi.Param(edge())
			}
			return false
		})
	}
}

// CloseInput stands in for the emulator's Close, which races with its Read.
func CloseInput(e *vt.Emulator) {
	if pipe, ok := e.InputPipe().(io.Closer); ok {
		_ = pipe.Close()
	}
}

// latest returns the last n bytes of output, after the switch to the alternate screen if that is in force there.
func latest(output []byte, n int) []byte {
	if len(output) <= n {
		return output
	}
	cut := len(output) - n
	cut += max(0, bytes.IndexAny(output[cut:cut+min(n, pieceSize)], "\n\x1b"))
	if bytes.LastIndex(output[:cut], []byte(ansi.SetModeAltScreenSaveCursor)) > bytes.LastIndex(output[:cut], []byte(ansi.ResetModeAltScreenSaveCursor)) {
		return slices.Concat([]byte(ansi.SetModeAltScreenSaveCursor), output[cut:])
	}
	return output[cut:]
}

// withoutScrolledLines shortens each long run of ordinary lines to those that can still be on the
// screen, since scrolling is most of an emulator's work. From anywhere, one screenful of lines takes
// the cursor to the bottom, and another replaces all that was there.
func withoutScrolledLines(output []byte, rows int) []byte {
	var kept []byte
	for len(output) > 0 {
		end := plainLength(output)
		first, lines := end, 0
		for ; lines <= 2*rows && first > 0; lines++ {
			first = bytes.LastIndex(output[:first], []byte("\r\n"))
		}
		// The first line stays, since it may hold the end of a sequence.
		if head := bytes.Index(output[:end], []byte("\r\n")); head >= 0 && first > head {
			kept = append(kept, output[:head]...)
		} else {
			first = 0
		}
		end = min(end+1, len(output))
		kept, output = append(kept, output[first:end]...), output[end:]
	}
	return kept
}

// plainLength returns how much of output comes before the first escape sequence that does more than set a
// colour or erase within a line.
func plainLength(output []byte) int {
	for at := 0; ; at++ {
		next := bytes.IndexByte(output[at:], ansi.ESC)
		if next < 0 {
			return len(output)
		}
		at += next
		params, isControl := bytes.CutPrefix(output[at:], []byte("\x1b["))
		if final := bytes.TrimLeft(params, "0123456789;:"); !isControl || len(final) == 0 || final[0] != 'm' && final[0] != 'K' {
			return at
		}
	}
}
