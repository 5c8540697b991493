package naming

import (
	"regexp"
	"testing"

	"pgregory.net/rapid"
)

func TestNamesStayApartAndFitInALabel(t *testing.T) {
	valid := regexp.MustCompile(`^[A-Za-z0-9_.-]{1,63}$`)
	names := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a./_ ]{0,3}`), rapid.StringMatching(`a{62,66}`))
	rapid.Check(t, func(t *rapid.T) {
		a, b := names.Draw(t, "a"), names.Draw(t, "b")
		clean := Clean(a)
		if !valid.MatchString(clean) || clean == "." || clean == ".." || Clean(clean) != clean || (clean == Clean(b)) != (a == b) {
			t.Fatalf("%q -> %q, %q -> %q", a, clean, b, Clean(b))
		}
	})
}
