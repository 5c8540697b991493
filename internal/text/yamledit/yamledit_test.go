package yamledit

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

var path = []string{"terminal", "docker_image"}

func TestSetTouchesOnlyItsOwnLines(t *testing.T) {
	for name, c := range map[string]struct{ before, after string }{
		"no file":        {"", "terminal:\n  docker_image: new\n"},
		"only comments":  {"# one\n\n# two", "# one\n\n# two\nterminal:\n  docker_image: new\n"},
		"no section":     {"model:   big # why\n", "model:   big # why\nterminal:\n  docker_image: new\n"},
		"empty section":  {"terminal: # soon\n  # cwd: /\nz: 1\n", "terminal: # soon\n  docker_image: new\n  # cwd: /\nz: 1\n"},
		"null section":   {"terminal: null\n\nz:  1\n", "terminal:\n  docker_image: new\n\nz:  1\n"},
		"braces section": {"terminal: {}\n\nz:  1\n", "terminal:\n  docker_image: new\n\nz:  1\n"},
		"new key":        {"terminal:\n    cwd: /\n\n# about z\nz: 1\n", "terminal:\n    cwd: /\n    docker_image: new\n\n# about z\nz: 1\n"},
		"old key":        {"terminal:\n  # above\n  docker_image: old # beside\n\n  cwd:  /\n", "terminal:\n  # above\n  docker_image: new # beside\n\n  cwd:  /\n"},
		"other spelling": {"Terminal:\n  Docker-Image: old\n", "Terminal:\n  Docker-Image: new\n"},
		"several lines":  {"terminal:\n  docker_image:\n    - a\n    # note\n    - b\nz: 1\n", "terminal:\n  docker_image: new\n    # note\nz: 1\n"},
		"CRLF and BOM":   {"\uFEFF# c\r\nterminal:\r\n  docker_image: old\r\n", "# c\r\nterminal:\r\n  docker_image: new\r\n"},
		"flow style":     {"# c\nterminal: {cwd: /, docker_image: old} # d\n", "# c\nterminal: {cwd: /, docker_image: new} # d\n"},
		"JSON":           {`{"terminal": {"cwd": "/"}}`, `{"terminal": {"cwd": "/", docker_image: new}}` + "\n"},
		"repeated key":   {"terminal:\n  docker_image: old\nterminal:\n  cwd: /\n", "terminal:\n  docker_image: new\nterminal:\n  cwd: /\n"},
		"anchor":         {"terminal:\n  docker_image: &i old\nz: *i\n", "terminal:\n  docker_image: &i new\nz: *i\n"},
		"text with a #":  {"terminal:\n  note: |\n    a\n    # b\n", "terminal:\n  note: |\n    a\n    # b\n  docker_image: new\n"},
	} {
		if got, err := Set([]byte(c.before), path, Text("new")); err != nil || string(got) != c.after {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.after)
		}
	}
}

func TestWhatCannotBeEditedSafelyIsRefused(t *testing.T) {
	for _, text := range []string{"terminal: docker\n", "- a\n", "a: [\n", "a: 1\n---\nb: 2\n", "x: &x {a: 1}\nterminal: *x\n"} {
		if got, err := Set([]byte(text), path, Text("new")); err == nil {
			t.Errorf("%q became %q", text, got)
		}
	}
	if got, _, err := Unset([]byte("terminal:\n  docker_image: &i old\nz: *i\n"), path); err == nil {
		t.Errorf("an anchor in use was removed: %q", got)
	}
}

func TestUnsetKeepsTheComments(t *testing.T) {
	for before, after := range map[string]string{
		"terminal:\n  # above\n  docker_image: old\n  # below\n\nz: 1\n": "terminal:\n  # above\n  # below\n\nz: 1\n",
		"terminal:\n  docker_image: a\n  cwd: /\n  docker_image: b\n":    "terminal:\n  cwd: /\n",
		"terminal: {docker_image: a, cwd: /} # c\n":                      "terminal: {cwd: /} # c\n",
		"terminal:\n  cwd:   /":                                          "terminal:\n  cwd:   /",
	} {
		got, found, err := Unset([]byte(before), path)
		if err != nil || string(got) != after || found != (before != after) {
			t.Errorf("%q: got %q, %t, %v; want %q", before, got, found, err, after)
		}
	}
}

func TestAppendKeepsTheListsStyle(t *testing.T) {
	for before, after := range map[string]string{
		"l:\n- A # first\n\nz: 1\n": "l:\n- A # first\n- \"ON\"\n\nz: 1\n",
		"l: [A] # c\n\nz: 1\n":      "l: [A, \"ON\"] # c\n\nz: 1\n",
		"l: A\n":                    "",
	} {
		got, isList, err := Append([]byte(before), []string{"l"}, Text("ON"))
		if err != nil || string(got) != after || isList != (after != "") {
			t.Errorf("%q: got %q, %t, %v; want %q", before, got, isList, err, after)
		}
	}
}

func FuzzSet(f *testing.F) {
	f.Add("terminal:\n  docker_image: old # c\nz: [1,\n 2]\n", "a: b\n# c")
	f.Add("terminal: {}", "true")
	f.Fuzz(func(t *testing.T, text, value string) {
		edited, err := Set([]byte(text), path, Text(value))
		if err != nil {
			return
		}
		d, err := parse(edited)
		if err != nil {
			t.Fatalf("%q became %q: %v", text, edited, err)
		}
		at, err := d.find(path)
		var got string
		if err != nil || at.value.Kind != yaml.ScalarNode || at.value.Decode(&got) != nil || got != value && strings.TrimSpace(value) != "" {
			t.Fatalf("%q became %q, which does not hold %q", text, edited, value)
		}
	})
}
