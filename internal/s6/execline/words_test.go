package execline

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var scripts = map[string][]string{
	"":                            nil,
	"# only a comment":            nil,
	"a  b\r\n\tc # d\ne":          {"a", "b", "c", "e"},
	`a#b "#c" \#d`:                {"a#b", "#c", "#d"},
	`"" a""b "two words"x`:        {"", "ab", "two wordsx"},
	`'no quotes' $x`:              {"'no", "quotes'", "$x"},
	`a\ b \"c "d\"e" "f\\g" "\q"`: {"a b", `"c`, `d"e`, `f\g`, "q"},
	`"\a\b\t\n\v\f\r"`:            {"\a\b\t\n\v\f\r"},
	`"\0x41\0101\65" "\1234"`:     {"AAA", "{4"},
	"\"a\\\nb\" c \\\n d \\":      {"ab", "c", "d"},
	`if { a { "b c" } } d`:        {"if", " a", "  b c", " ", "", "d"},
	`"{" \} {a} {}`:               {"{", "}", "{a}", "{}"},
}

func TestWords(t *testing.T) {
	for script, want := range scripts {
		if line, err := Parse(script); err != nil || !slices.Equal(line.Words, want) {
			t.Errorf("%q gave %q, %v; want %q", script, line.Words, err, want)
		}
	}
}

var mistakes = map[string]string{
	"a\nb \"c": `line 2: a " is never closed`,
	"a { b":    "no closing }",
	"a } b":    "no { before it",
	`"\256"`:   "from 1 to 255",
	`"\0x00"`:  "from 1 to 255",
}

func TestMistakesAreNamed(t *testing.T) {
	for script, want := range mistakes {
		if _, err := Parse(script); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", script, err, want)
		}
	}
	if _, err := Parse(strings.Repeat("{ ", 1<<19)); err == nil || !strings.Contains(err.Error(), "deep") {
		t.Errorf("endless blocks gave %v", err)
	}
}

func TestExeclinebAgrees(t *testing.T) {
	if _, err := exec.LookPath("execlineb"); err != nil && os.Getenv("CI") == "" {
		t.Skip("execline is not installed; run make tools")
	}
	run := func(script string) ([]byte, error) {
		return exec.Command("execlineb", "-Pc", `printf "%s\\0" first `+script).Output()
	}
	for script, want := range scripts {
		out, err := run(script)
		if got := strings.Split(string(out), "\x00"); err != nil || !slices.Equal(got[1:len(got)-1], want) {
			t.Errorf("for %q execlineb gives %q, %v; we give %q", script, got, err, want)
		}
	}
	for script := range mistakes {
		if out, err := run(script); err == nil {
			t.Errorf("we refuse %q, which execlineb reads as %q", script, out)
		}
	}
}

func TestPlainLinesNeedNoExecline(t *testing.T) {
	for script, want := range map[string]bool{
		"": true, "/bin/job --if exec": true, "with-contenv cd /srv s6-setuidgid abc job": true, "cd": true,
		"foreground { a } b": false, "/command/with-contenv s6-envdir -f env importas A A echo $A": false,
	} {
		if line, err := Parse(script); err != nil || line.Plain() != want {
			t.Errorf("%q: plain is %t, %v", script, line.Plain(), err)
		}
	}
}

// Whatever is read can be quoted, and then reads the same.
func FuzzWords(f *testing.F) {
	for script := range scripts {
		f.Add(script)
	}
	for script := range mistakes {
		f.Add(script)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	f.Fuzz(func(t *testing.T, script string) {
		line, err := Parse(script)
		if err != nil {
			return
		}
		line.Plain()
		var quoted strings.Builder
		for _, word := range line.Words {
			quoted.WriteString(`"` + quote(word) + "\"\n")
		}
		if again, err := Parse(quoted.String()); err != nil || again.Blocks || !slices.Equal(again.Words, line.Words) {
			t.Fatalf("%q gave %q, which quoted gave %q, %v", script, line.Words, again.Words, err)
		}
	})
}
