package screen

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hermes-supervisor/internal/testutil/check"
)

func TestRender(t *testing.T) {
	for output, want := range map[string]Picture{
		"":                                  {Row: 1, Col: 1},
		"\x1b[31mred\x1b[m\r\n>>> 1":        {Text: "red\n>>> 1", Row: 2, Col: 6},
		"10%\r100%\r\n":                     {Text: "100%", Row: 2, Col: 1},
		"1\r\n2\r\n3\r\n4\r\n5":             {Text: "3\n4\n5", Row: 3, Col: 2},
		"0123456789ab":                      {Text: "0123456789\nab", Row: 2, Col: 3},
		"日本x":                               {Text: "日本x", Row: 1, Col: 6},
		"old\x1b[?1049h\x1b[2;3Hnew":        {Text: "\n  new", Row: 2, Col: 6, FullScreen: true},
		"old\x1b[?1049hnew\x1b[?1049l":      {Text: "old", Row: 1, Col: 4},
		"\x1b]0;title\x07a\x1b[2000000000S": {Row: 1, Col: 2},
		"ab\x1b[6n":                         {Text: "ab", Row: 1, Col: 3, Reply: "\x1b[1;3R"},
		"\x1b[6nab":                         {Text: "ab", Row: 1, Col: 3},
	} {
		got, err := Render([]byte(output), 3, 10)
		check.Must(t, err)
		if got != want {
			t.Errorf("%q: got %#v, want %#v", output, got, want)
		}
	}
}

func TestAFullScreenProgramIsKnownAfterMoreOutputThanIsReplayed(t *testing.T) {
	output := "\x1b[?1049h" + strings.Repeat("\x1b]0;"+strings.Repeat("t", 400)+"\x07", maxReplay/300) + "\x1b[Hend"
	got, err := Render([]byte(output), 3, 10)
	check.Must(t, err)
	check.Equal(t, got, Picture{Text: "end", Row: 1, Col: 4, FullScreen: true})
}

func TestDroppingScrolledLinesChangesNoScreen(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"a", "bc", "a line that wraps", "\r\n", "\r\n", "x\r\ny\r\nz\r\n", "1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n7\r\n8", "\n", "\r", "\b",
		"\x1b[31m", "\x1b[K", "\x1b[H", "\x1b[2J", "\x1b[A", "\x1b[?1049h", "\x1b[?1049l",
	})
	shortened := 0
	rapid.Check(t, func(t *rapid.T) {
		output := []byte(strings.Join(rapid.SliceOfN(pieces, 0, 40).Draw(t, "output"), ""))
		short := withoutScrolledLines(output, 3)
		if len(short) < len(output) {
			shortened++
		}
		got, gotErr := play(short, nil, 3, 10)
		if want, err := play(output, nil, 3, 10); got != want || err != nil || gotErr != nil {
			t.Fatalf("got %#v (%v), want %#v (%v)", got, gotErr, want, err)
		}
	})
	check.Equal(t, shortened > 0, true)
}

func TestOnlyTheReplayLosesItsQueries(t *testing.T) {
	const replay, live = "a\x1b[6nb\x1b[>c\x1b]11;?\x1b\\\x1b[31mc\x1b[?12$p", "d\x1b[6n"
	for size := 1; size <= len(replay+live); size++ {
		var got strings.Builder
		w := WithoutQueries(&got, int64(len(replay)))
		for chunk := range slices.Chunk([]byte(replay+live), size) {
			_, err := w.Write(chunk)
			check.Must(t, err)
		}
		check.Equal(t, got.String(), "ab\x1b[31mc"+live)
	}
}

func TestKey(t *testing.T) {
	for want, names := range map[string][]string{
		"\r": {"Enter", "return", "<CR>", " enter "}, "\x1b": {"Escape", "ESC", "C-["}, "\x7f": {"Backspace"}, " ": {"Space", " "},
		"\x03": {"Ctrl-C", "ctrl+c", "C-c", "^C", "<C-c>", "CTRL_C"}, "\x00": {"Ctrl-Space"}, "-": {"-"}, "é": {"é"}, "G": {"G", "Shift-g"},
		"\x1b[A": {"Up", "ArrowUp"}, "\x1b[1;5C": {"Ctrl-Right"}, "\x1b[6~": {"PageDown", "page_down"}, "\x1b[Z": {"Shift-Tab"},
		"\x1bOP": {"F1"}, "\x1b[24~": {"f12"}, "\x1bx": {"Alt-x", "M-x"}, "\x1b\r": {"Alt-Enter"},
		"": {"", "hello", "Ctrl-", "Ctrl-1", "F13", "Ctrl-é", "<>"},
	} {
		for _, name := range names {
			if got := Key(name, false); got != want {
				t.Errorf("%q: got %q, want %q", name, got, want)
			}
		}
	}
	check.Equal(t, Key("Up", true), "\x1bOA")
}

// Output is replayed at the terminal's present size, so its positions may lie outside the screen.
func TestNoSequenceBreaksTheScreen(t *testing.T) {
	number := rapid.SampledFrom([]string{"", "0", "1", "2", "3", "4", "11", "40", "999999999"})
	control := rapid.Custom(func(t *rapid.T) string {
		final := rapid.SampledFrom([]byte("@ABCDEFGHIJKLMPSTXZ`abdefgrrrsuhlnt")).Draw(t, "final")
		return "\x1b[" + number.Draw(t, "first") + ";" + number.Draw(t, "second") + string(final)
	})
	other := rapid.SampledFrom([]string{"text", "日本", "\n\n\n", "\r", "\t", "\b", "\x1bM", "\x1b7", "\x1b8", "\x1bH", "\x1b[?6h", "\x1b[?69h", "\x1b[?1049h", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		output := strings.Join(rapid.SliceOfN(rapid.OneOf(control, other), 20, 80).Draw(t, "output"), "")
		got, err := Render([]byte(output+"\x1bcend"), 3, 10)
		if err != nil || got.Text != "end" {
			t.Fatalf("%q: got %#v, %v", output, got, err)
		}
	})
}
