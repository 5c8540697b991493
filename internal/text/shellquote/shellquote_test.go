package shellquote

import (
	"os/exec"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestQuotedTextIsOneWordToAShell(t *testing.T) {
	for _, text := range []string{"", "plain/a.b", "two words", "it's", "a$(echo x)a", "a;b", "*", "a\nb", "~"} {
		out, err := exec.Command("sh", "-c", "printf '<%s>' "+Word(text)+" "+IfNeeded(text)).Output()
		check.Must(t, err)
		check.Equal(t, string(out), strings.Repeat("<"+text+">", 2))
	}
	check.Equal(t, IfNeeded("plain/a.b"), "plain/a.b")
}
