package terminal

import (
	"fmt"
	"image/color"
	"io"
	"slices"
	"strings"
	"sync"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"

	"hermes-supervisor/internal/sandbox"
	jobscreen "hermes-supervisor/internal/sandbox/screen"
)

const (
	maxRows, maxCols = 120, 300
	// historyPerFrame is how many scrolled-off lines are kept for a browser that has fallen behind.
	historyPerFrame = 500
)

// frame is what has changed on the screen.
type frame struct {
	// History holds the lines that have scrolled off the top.
	History []line       `json:"history,omitempty"`
	Rows    map[int]line `json:"rows,omitempty"`
	Height  int          `json:"height"`
}

type line []run

// run is text in one style. A colour is #rrggbb, or a name from the page's style sheet.
type run struct {
	Text  string `json:"text"`
	Fg    string `json:"fg,omitempty"`
	Bg    string `json:"bg,omitempty"`
	Class string `json:"class,omitempty"`
}

// screen wraps the emulator, to make it safe for concurrent use and for untrusted output.
type screen struct {
	// changed is signalled when there is something for the next frame.
	changed chan struct{}

	mu       sync.Mutex
	emulator *vt.Emulator
	sent     []line
}

func clamp(size sandbox.Size) sandbox.Size {
	return sandbox.Size{Rows: min(max(size.Rows, 2), maxRows), Cols: min(max(size.Cols, 10), maxCols)}
}

func newScreen(size sandbox.Size) *screen {
	e := vt.NewEmulator(int(size.Cols), int(size.Rows))
	e.SetScrollbackSize(historyPerFrame)
	jobscreen.LimitRepeats(e, maxCols)
	return &screen{emulator: e, changed: make(chan struct{}, 1)}
}

// update calls change with the lock held. A panic in the emulator ends this terminal, not the dashboard.
func (s *screen) update(change func(*vt.Emulator)) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("the terminal could not show the output: %v", fault)
		}
	}()
	change(s.emulator)
	select {
	case s.changed <- struct{}{}:
	default:
	}
	return nil
}

// Write never waits for the browser.
func (s *screen) Write(p []byte) (int, error) {
	return len(p), s.update(func(e *vt.Emulator) { _, _ = e.Write(p) }) // It fails only once closed.
}

// notice writes a dimmed message from the dashboard.
func (s *screen) notice(text string) {
	_, _ = fmt.Fprintf(s, "\x1b[2m%s\x1b[m\r\n", strings.ReplaceAll(ansi.Strip(text), "\n", "\r\n"))
}

func (s *screen) resize(size sandbox.Size) error {
	return s.update(func(e *vt.Emulator) {
		// Scroll first: shrinking cuts off the bottom, which is where the prompt is when a phone's keyboard
		// opens.
		if below := e.CursorPosition().Y + 1 - int(size.Rows); below > 0 && !e.IsAltScreen() {
			_, _ = e.WriteString(ansi.ScrollUp(below))
		}
		e.Resize(int(size.Cols), int(size.Rows))
	})
}

// copyInput forwards keystrokes and the emulator's own replies to w until closeInput. The emulator blocks
// until each is taken, so input is dropped when the program reads none and the queue is full.
func (s *screen) copyInput(w io.Writer) {
	queue := make(chan []byte, 1024)
	defer close(queue)
	go func() {
		for chunk := range queue {
			_, _ = w.Write(chunk) // A write fails only after the command has ended.
		}
	}()
	for buffer := make([]byte, 4096); ; {
		n, err := s.emulator.Read(buffer)
		if err != nil {
			return
		}
		select {
		case queue <- slices.Clone(buffer[:n]):
		default:
		}
	}
}

func (s *screen) closeInput() { jobscreen.CloseInput(s.emulator) }

// frame returns the changes since the last one.
func (s *screen) frame() frame {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.emulator
	f := frame{Height: e.Height(), Rows: map[int]line{}}
	for _, cells := range e.Scrollback().Lines() {
		f.History = append(f.History, runs(cells, -1))
	}
	e.ClearScrollback()

	shown, cells := make([]line, e.Height()), make(uv.Line, e.Width())
	for y := range shown {
		for x := range cells {
			if cell := e.CellAt(x, y); cell != nil {
				cells[x] = *cell
			}
		}
		cursor := -1
		if at := e.CursorPosition(); at.Y == y && !e.CursorHidden() {
			cursor = at.X
		}
		if shown[y] = runs(cells, cursor); y >= len(s.sent) || !slices.Equal(shown[y], s.sent[y]) {
			f.Rows[y] = shown[y]
		}
	}
	s.sent = shown
	return f
}

// runs merges adjacent cells of the same style. cursor is the cursor's column, or -1.
func runs(cells uv.Line, cursor int) line {
	for len(cells) > cursor+1 && cells[len(cells)-1].Equal(&uv.EmptyCell) {
		cells = cells[:len(cells)-1]
	}
	joined := line{}
	for x, cell := range cells {
		if cell.Content == "" {
			continue // The second half of a wide character.
		}
		next := styled(cell, x == cursor)
		if last := len(joined) - 1; last >= 0 && cell.Width < 2 && next == (run{next.Text, joined[last].Fg, joined[last].Bg, joined[last].Class}) {
			joined[last].Text += next.Text
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}

func styled(cell uv.Cell, cursor bool) run {
	style := cell.Style
	r := run{Text: cell.Content, Fg: colourName(style.Fg, ""), Bg: colourName(style.Bg, "")}
	if style.Attrs&uv.AttrReverse != 0 {
		r.Fg, r.Bg = colourName(style.Bg, "paper"), colourName(style.Fg, "ink")
	}
	for _, trait := range []struct {
		has  bool
		name string
	}{
		{style.Attrs&uv.AttrBold != 0, "bold"}, {style.Attrs&uv.AttrFaint != 0, "faint"},
		{style.Attrs&uv.AttrItalic != 0, "italic"}, {style.Attrs&uv.AttrConceal != 0, "concealed"},
		{style.Attrs&uv.AttrStrikethrough != 0, "struck"}, {style.Underline != uv.UnderlineNone, "underlined"},
		{cell.Width > 1, "wide"}, {cursor, "cursor"},
	} {
		if trait.has {
			r.Class += trait.name + " "
		}
	}
	return r
}

func colourName(c color.Color, unset string) string {
	switch c := c.(type) {
	case nil:
		return unset
	case ansi.BasicColor:
		return fmt.Sprintf("ansi-%d", c)
	}
	r, g, b, _ := c.RGBA()
	return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
}
