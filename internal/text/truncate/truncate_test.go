package truncate

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestKeepsTheFirstAndLastCharactersHoweverTheyAreWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(5, 40).Draw(t, "limit")
		runes := rapid.SliceOfN(rapid.SampledFrom([]rune("ab\né漢😀")), 0, 300).Draw(t, "text")
		b := New(limit)
		for rest := []byte(string(runes)); len(rest) > 0; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "write")
			_, _ = b.Write(rest[:n])
			rest = rest[n:]
		}
		want, wantCut := string(runes), 0
		if len(runes) > limit {
			start := limit * 2 / 5
			end := len(runes) - (limit - start)
			wantCut = len(string(runes[start:end]))
			want = fmt.Sprintf("%s\n[... %d bytes cut ...]\n%s", string(runes[:start]), wantCut, string(runes[end:]))
		}
		if got, cut := b.Text(); got != want || cut != int64(wantCut) {
			t.Fatalf("got %q with %d cut, want %q with %d", got, cut, want, wantCut)
		}
	})
}

func TestAFullBufferAllocatesNothing(t *testing.T) {
	b, chunk := New(50_000), []byte(strings.Repeat("x", 300_000))
	_, _ = b.Write(chunk)
	if n := testing.AllocsPerRun(20, func() { _, _ = b.Write(chunk) }); n != 0 {
		t.Errorf("%v allocations for each write", n)
	}
}

func TestWhole(t *testing.T) {
	for in, want := range map[string]string{"": "", "aé": "aé", "a\xc3": "a", "a\xf0\x9f\x98": "a", "a\xff": "a\xff", "\x80\x80\x80": "\x80\x80\x80"} {
		if got := string(Whole([]byte(in))); got != want {
			t.Errorf("Whole(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestFirst(t *testing.T) {
	if got := First("é漢😀x", 3) + First("ab", 5); got != "é漢😀ab" {
		t.Errorf("got %q", got)
	}
}
