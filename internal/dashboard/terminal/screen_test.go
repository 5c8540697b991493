package terminal

import (
	"flag"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"hermes-supervisor/internal/sandbox"
)

func smallScreen(t interface{ Cleanup(func()) }, typed io.Writer) *screen {
	s := newScreen(sandbox.Size{Rows: 3, Cols: 20})
	go s.copyInput(typed)
	t.Cleanup(s.closeInput)
	return s
}

func TestAFrameHoldsOnlyTheChangesAsStyledText(t *testing.T) {
	s := smallScreen(t, io.Discard)
	fmt.Fprint(s, "gone\r\n\x1b]0;title\a\x1b[1;31m<b>\x1b[m 世界\r\n\x1b[7;38;2;1;2;3mx\x1b[m\r\n$ ")
	want := frame{Height: 3, History: []line{{{Text: "gone"}}}, Rows: map[int]line{
		0: {{Text: "<b>", Fg: "ansi-1", Class: "bold "}, {Text: " "}, {Text: "世", Class: "wide "}, {Text: "界", Class: "wide "}},
		1: {{Text: "x", Fg: "paper", Bg: "#010203"}},
		2: {{Text: "$ "}, {Text: " ", Class: "cursor "}},
	}}
	if diff := cmp.Diff(want, s.frame()); diff != "" {
		t.Error(diff)
	}
	fmt.Fprint(s, "\x1b[?25lls")
	if diff := cmp.Diff(frame{Height: 3, Rows: map[int]line{2: {{Text: "$ ls"}}}}, s.frame()); diff != "" {
		t.Error(diff)
	}
}

func TestOutputForALargerScreenCanBeReplayed(t *testing.T) {
	s := smallScreen(t, io.Discard)
	if _, err := fmt.Fprint(s, "\x1b[1;50r\x1b[2L\x1b[2M\x1b[2Sok"); err != nil {
		t.Fatal(err)
	}
	if got := s.frame().Rows[0][0].Text; got != "ok" {
		t.Errorf("got %q", got)
	}
}

func TestShrinkingKeepsThePrompt(t *testing.T) {
	s := smallScreen(t, io.Discard)
	fmt.Fprint(s, "\x1b[?25lone\r\ntwo\r\n$")
	if err := s.resize(sandbox.Size{Rows: 2, Cols: 20}); err != nil {
		t.Fatal(err)
	}
	want := frame{Height: 2, History: []line{{{Text: "one"}}}, Rows: map[int]line{0: {{Text: "two"}}, 1: {{Text: "$"}}}}
	if diff := cmp.Diff(want, s.frame()); diff != "" {
		t.Error(diff)
	}
}

func TestOutputNeverWaitsForTheBrowserOrForAProgramThatReadsNothing(t *testing.T) {
	unread, typed := io.Pipe()
	defer unread.Close()
	s := smallScreen(t, typed)
	fmt.Fprint(s, strings.Repeat("x\x1b[6n\r\n", 3000), "y\x1b[2000000000b\x1b[2000000000I")
	if got := len(s.frame().History); got != historyPerFrame {
		t.Errorf("%d lines were kept", got)
	}
}

func TestNoOutputBringsTheDashboardDown(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1") // It is a number.
	}
	piece := rapid.OneOf(rapid.StringMatching(`\x1b\[\??([0-9]{0,4};?){0,3}[@-~]`), rapid.StringMatching(`\x1b[0-~]|[\x00-\x7f世]`))
	rapid.Check(t, func(t *rapid.T) {
		s := smallScreen(t, io.Discard)
		for _, text := range rapid.SliceOf(piece).Draw(t, "output") {
			_, _ = s.Write([]byte(text)) // An error ends only this terminal.
		}
		for _, row := range s.frame().Rows {
			if text := fmt.Sprint(row); strings.Contains(text, "\x1b") {
				t.Fatalf("an escape reached the browser: %q", text)
			}
		}
	})
}

func TestKeysBecomeWhatAProgramExpects(t *testing.T) {
	read, typed := io.Pipe()
	s := smallScreen(t, typed)
	fmt.Fprint(s, "\x1b[?1h\x1b[?2004h")
	for want, in := range map[string]input{
		"é": {Text: "é"}, "\x03": {Key: "C", Ctrl: true}, "\x1bb": {Key: "b", Alt: true}, "\x1bOA": {Key: "ArrowUp"},
		"\x1b[Z": {Key: "Tab", Shift: true}, "\x1b[24~": {Key: "F12"}, "\x7f": {Key: "Backspace"},
		"\x1b[200~a\r[201~b\x1b[201~": {Paste: "a\r\n\x1b[201~b"},
	} {
		if err := s.update(in.send); err != nil {
			t.Fatal(err)
		}
		got := make([]byte, len(want))
		if _, err := io.ReadFull(read, got); err != nil || string(got) != want {
			t.Fatalf("%+v: got %q, %v", in, got, err)
		}
	}
}
