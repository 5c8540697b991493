package terminal

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/vt"

	"hermes-supervisor/internal/sandbox"
)

// input is a message from the browser. One of Size, Text, Paste and Key is set.
type input struct {
	Size  *sandbox.Size `json:"size"`
	Text  string        `json:"text"`
	Paste string        `json:"paste"`
	// Key is a KeyboardEvent's key.
	Key   string `json:"key"`
	Ctrl  bool   `json:"ctrl"`
	Alt   bool   `json:"alt"`
	Shift bool   `json:"shift"`
}

func (in input) send(e *vt.Emulator) {
	switch {
	case in.Text != "":
		e.SendText(in.Text)
	case in.Paste != "":
		// An escape could end a bracketed paste early, and have the rest run as if typed.
		e.Paste(strings.NewReplacer("\x1b", "", "\r\n", "\r", "\n", "\r").Replace(in.Paste))
	default:
		if press, ok := in.press(); ok {
			e.SendKey(press)
		}
	}
}

func (in input) press() (press vt.KeyPressEvent, ok bool) {
	if in.Alt {
		press.Mod = vt.ModAlt
	}
	if letters := []rune(in.Key); len(letters) == 1 {
		press.Code = letters[0]
		if in.Ctrl {
			press.Code, press.Mod = unicode.ToLower(press.Code), press.Mod|vt.ModCtrl
		}
		return press, true
	}
	if in.Key == "Tab" && in.Shift {
		press.Mod |= vt.ModShift
	}
	if n, err := strconv.Atoi(strings.TrimPrefix(in.Key, "F")); err == nil && n >= 1 && n <= 12 {
		press.Code = vt.KeyF1 + rune(n-1)
		return press, true
	}
	press.Code, ok = map[string]rune{
		"Enter": vt.KeyEnter, "Tab": vt.KeyTab, "Backspace": vt.KeyBackspace, "Escape": vt.KeyEscape,
		"ArrowUp": vt.KeyUp, "ArrowDown": vt.KeyDown, "ArrowLeft": vt.KeyLeft, "ArrowRight": vt.KeyRight,
		"Home": vt.KeyHome, "End": vt.KeyEnd, "PageUp": vt.KeyPgUp, "PageDown": vt.KeyPgDown,
		"Insert": vt.KeyInsert, "Delete": vt.KeyDelete,
	}[in.Key]
	return press, ok
}
