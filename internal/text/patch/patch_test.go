package patch

import (
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestAnEditChangesOnlyWhatItAsksFor(t *testing.T) {
	for name, tc := range map[string]struct {
		before string
		edit   Edit
		after  string
	}{
		"the mark stays":            {"\uFEFFa\r\nb", Edit{Old: "a\nb", New: "x\ny\nz"}, "\uFEFFx\r\ny\r\nz"},
		"mixed line ends":           {"a\r\nb\nc\r\nd\n", Edit{Old: "a\nb\nc\nd", New: "A\nB\nc\nD"}, "A\r\nB\nc\r\nD\n"},
		"a new line is like its":    {"a\nb\r\nc\n", Edit{Old: "b", New: "b\nx"}, "a\nb\r\nx\r\nc\n"},
		"after the last line":       {"a\r\nb", Edit{Old: "b", New: "b\nc"}, "a\r\nb\r\nc"},
		"each place has its own":    {"a\r\na\n", Edit{Old: "a", New: "a\nb", All: true}, "a\r\nb\r\na\nb\n"},
		"from a line's end":         {"a\r\nb\nc", Edit{Old: "\nb", New: ""}, "a\nc"},
		"Latin-1":                   {"x caf\xe9 \xfc y", Edit{Old: "x caf\uFFFD \uFFFD y", New: "z caf\uFFFD, \uFFFD z"}, "z caf\xe9, \xfc z"},
		"Latin-1 lines swap":        {"a\xe9\nb\xfc\n.", Edit{Old: "a\uFFFD\nb\uFFFD\n.", New: "b\uFFFD\na\uFFFD\n!"}, "b\xfc\na\xe9\n!"},
		"an invalid byte is mended": {"caf\xe9", Edit{Old: "caf\uFFFD", New: "café"}, "café"},
		"UTF-16":                    {"\xff\xfea\x00\r\x00\n\x00\x00\xd8", Edit{Old: "a", New: "я\nb"}, "\xff\xfe\x4f\x04\r\x00\n\x00b\x00\r\x00\n\x00\x00\xd8"},
		"CRLF spelt out":            {"a\r\nb\r\n", Edit{Old: "a\r\nb", New: "b\r\na"}, "b\r\na\r\n"},
		"CRLF only in the new text": {"a\r\nb\r\n", Edit{Old: "a\nb", New: "x\r\nb"}, "x\r\nb\r\n"},
		"CRLF to LF":                {"a\r\nb\r\n", Edit{Old: "\r\n", New: "\n", All: true}, "a\nb\n"},
		"every CR goes":             {"a\rb\r\n", Edit{Old: "\r", All: true}, "ab\n"},
		"LF to CRLF":                {"a\nb\n", Edit{Old: "\n", New: "\r\n", All: true}, "a\r\nb\r\n"},
		"the mark is removed":       {"\uFEFFa", Edit{Old: "\uFEFFa", New: "a"}, "a"},
	} {
		if got, outcome := Apply([]byte(tc.before), tc.edit); string(got) != tc.after {
			t.Errorf("%s: got %q and %+v, want %q", name, got, outcome, tc.after)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, tc := range []struct {
		before string
		edit   Edit
		want   Reason
	}{
		{"a\r\nb\na\nb\n", Edit{Old: "a\nb", New: "x"}, Ambiguous},
		{"a", Edit{Old: "b", New: "x"}, NoMatch},
		{"a\xe9\xfcb", Edit{Old: "a\uFFFD\uFFFDb", New: "x\uFFFDy"}, Invalid},
		{strings.Repeat("a", 1000), Edit{Old: "a", New: strings.Repeat("b", 20_000), All: true}, TooLarge},
	} {
		got, outcome := Apply([]byte(tc.before), tc.edit)
		check.Equal(t, outcome.Refused, tc.want)
		check.Equal(t, len(got), 0)
	}
}
