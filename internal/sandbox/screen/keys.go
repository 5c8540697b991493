package screen

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// KeyNames tells a user what Key takes.
const KeyNames = "Enter, Tab, Escape, Backspace, Space, Up, Down, Left, Right, Home, End, PageUp, PageDown, Insert, Delete, F1 to F12, one character, or one of those after Ctrl-, Alt- or Shift-"

// The modifiers, with the values that xterm adds up in a sequence.
const (
	shift = 1 << iota
	alt
	ctrl
)

// Key returns what an xterm sends for a key, or "" if there is no such key. It takes the usual spellings:
// Ctrl-C, ctrl+c, C-c, ^C, <Esc>. See ApplicationKeys for application.
func Key(name string, application bool) string {
	if utf8.RuneCountInString(name) == 1 {
		return name
	}
	if name = strings.TrimSpace(name); len(name) > 2 && name[0] == '<' && name[len(name)-1] == '>' {
		name = name[1 : len(name)-1]
	}
	name, modifiers := cutModifiers(name)
	plain := strings.NewReplacer("arrow", "", "_", "", "-", "").Replace(strings.ToLower(name))
	if sequence := specialKey(plain, modifiers, application); sequence != "" {
		return sequence
	}
	if utf8.RuneCountInString(name) != 1 {
		name = map[string]string{
			"enter": "\r", "return": "\r", "cr": "\r", "tab": "\t", "escape": "\x1b", "esc": "\x1b", "backspace": "\x7f", "bspace": "\x7f", "space": " ",
		}[plain]
	}
	return modified(name, modifiers)
}

func cutModifiers(name string) (key string, modifiers int) {
	if len(name) == 2 && name[0] == '^' {
		return name[1:], ctrl
	}
	known := map[string]int{"ctrl": ctrl, "control": ctrl, "c": ctrl, "alt": alt, "meta": alt, "m": alt, "shift": shift, "s": shift}
	for {
		end := strings.IndexAny(name, "-+_")
		if end < 0 || known[strings.ToLower(name[:end])] == 0 {
			return name, modifiers
		}
		name, modifiers = name[end+1:], modifiers|known[strings.ToLower(name[:end])]
	}
}

// specialKey returns the sequence of a key that has no character.
func specialKey(name string, modifiers int, application bool) string {
	letter := map[string]string{"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F", "f1": "P", "f2": "Q", "f3": "R", "f4": "S"}[name]
	number := map[string]int{
		"insert": 2, "delete": 3, "del": 3, "pageup": 5, "pgup": 5, "pagedown": 6, "pgdn": 6,
		"f5": 15, "f6": 17, "f7": 18, "f8": 19, "f9": 20, "f10": 21, "f11": 23, "f12": 24,
	}[name]
	switch {
	case name == "tab" && modifiers == shift:
		return "\x1b[Z"
	case letter != "" && modifiers != 0:
		return fmt.Sprintf("\x1b[1;%d%s", 1+modifiers, letter)
	case letter != "" && (application || name[0] == 'f'):
		return "\x1bO" + letter
	case letter != "":
		return "\x1b[" + letter
	case number != 0 && modifiers != 0:
		return fmt.Sprintf("\x1b[%d;%d~", number, 1+modifiers)
	case number != 0:
		return fmt.Sprintf("\x1b[%d~", number)
	}
	return ""
}

func modified(character string, modifiers int) string {
	if character == "" {
		return ""
	}
	if modifiers&(shift|ctrl) != 0 {
		character = strings.ToUpper(character)
	}
	if c := character[0]; modifiers&ctrl != 0 {
		if c != ' ' && (c < '@' || c > '_') {
			return ""
		}
		character = string(rune(c & 0x1f))
	}
	if modifiers&alt != 0 {
		return "\x1b" + character
	}
	return character
}

// DependsOnMode reports whether ApplicationKeys matters to any of the keys.
func DependsOnMode(keys []string) bool {
	return slices.ContainsFunc(keys, func(name string) bool { return Key(name, true) != Key(name, false) })
}

// ApplicationKeys reports whether output has left the terminal in the mode in which the cursor keys send
// other sequences. Programs built on curses know only those.
func ApplicationKeys(output []byte) bool {
	return bytes.LastIndex(output, []byte("\x1b[?1h")) > bytes.LastIndex(output, []byte("\x1b[?1l"))
}
