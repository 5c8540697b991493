package bom

import "testing"

func TestDecode(t *testing.T) {
	for name, c := range map[string]struct{ saved, want string }{
		"empty":                    {"", ""},
		"only a mark":              {"\xff\xfe", ""},
		"shorter than a mark":      {"a", "a"},
		"UTF-8":                    {Mark + "é\r\n", "é\r\n"},
		"UTF-16 little-endian":     {"\xff\xfe\xe9\x00\x3d\xd8\x00\xde", "é😀"},
		"UTF-16 big-endian":        {"\xfe\xff\x00\xe9\xd8\x3d\xde\x00", "é😀"},
		"UTF-16 with two marks":    {"\xff\xfe\xff\xfea\x00", "a"},
		"truncated UTF-16":         {"\xff\xfea\x00b", "a\uFFFD"},
		"Latin-1":                  {"caf\xe9", "caf\xe9"},
		"Latin-1 after a mark":     {Mark + "caf\xe9", "caf\xe9"},
		"a mark that is not first": {"a" + Mark, "a" + Mark},
	} {
		if got := string(Decode([]byte(c.saved))); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTrim(t *testing.T) {
	for text, want := range map[string]string{"": "", Mark: "", Mark + "a": "a", "\xef\xbb": "\xef\xbb", "\xff\xfea\x00": "\xff\xfea\x00"} {
		if got := Trim(text); got != want {
			t.Errorf("Trim(%q) = %q, want %q", text, got, want)
		}
	}
}
