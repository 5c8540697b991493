package logscript

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func open(t *testing.T, directives ...string) *Script {
	t.Helper()
	s, err := Parse(directives, func(err error) { t.Fatal(err) })
	if err == nil {
		err = s.Open()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// logged returns the text of a folder's archives and then of its current file.
func logged(t *testing.T, dir string, largest int) string {
	t.Helper()
	paths, _ := filepath.Glob(dir + "/[@c]*")
	var all []byte
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil || len(text) > largest {
			t.Fatalf("%s has %d bytes: %v", path, len(text), err)
		}
		all = append(all, text...)
	}
	return string(all)
}

func TestRotationKeepsEveryLineInOrder(t *testing.T) {
	dir := t.TempDir()
	var text strings.Builder
	for i := range 20_000 {
		fmt.Fprintln(&text, i)
	}
	open(t, "n1000", "s4096", dir).Write([]byte(text.String()), 8192)
	if logged(t, dir, 4096) != text.String() {
		t.Error("the files do not hold the lines that were written")
	}
}

func TestLongLinesAreSplitAndMayOutgrowAFile(t *testing.T) {
	dir, long := t.TempDir(), strings.Repeat("x", 5000)
	open(t, "s4096", dir).Write([]byte("a\n"+long+"y"), len(long))
	if got := logged(t, dir, len(long)+1); got != "a\n"+long+"\ny\n" {
		t.Errorf("got %q", got)
	}
}

func TestSecondLoggerOfAFolderIsRefused(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	second, _ := Parse([]string{dir}, nil)
	if err := second.Open(); err == nil || !strings.Contains(err.Error(), "another logger") {
		t.Errorf("got %v", err)
	}
}

func TestArchivesPassThroughTheProcessor(t *testing.T) {
	for processor, want := range map[string]string{
		"!tr a-z A-Z": "ONE\nTWO\nthree\n", "?cat <&4; tee /dev/fd/5": "one\none\ntwo\nthree\n", "!false": "one\ntwo\nthree\n", "!": "one\ntwo\nthree\n",
	} {
		dir, warnings := t.TempDir(), 0
		check.Must(t, os.WriteFile(dir+"/"+unprocessed, []byte("one\n"), 0o644))
		s, err := Parse([]string{processor, dir}, func(error) { warnings++ })
		check.Must(t, err)
		check.Must(t, s.Open())
		s.Write([]byte("two\n"), 100)
		s.Rotate()
		s.Write([]byte("three\n"), 100)
		s.Close()
		check.Equal(t, logged(t, dir, 100), want)
		check.Equal(t, warnings > 0, processor == "!false")
	}
}

func TestUnhandledLinesAreChosen(t *testing.T) {
	errs, rest := t.TempDir(), t.TempDir()
	open(t, "-", "+^E", errs, "f", rest).Write([]byte("E1\nok\n"), 100)
	check.Equal(t, logged(t, errs, 100)+"|"+logged(t, rest, 100), "E1\n|ok\n")
}

func TestStatusFilesAskForTheRealProgram(t *testing.T) {
	if _, err := Parse([]string{"=status", "./log"}, nil); err == nil || !strings.Contains(err.Error(), "install the s6 package") {
		t.Errorf("got %v", err)
	}
}
