package yamlread

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestAliasesCannotStandForAHugeTree(t *testing.T) {
	var keys, doubling strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&keys, "k%d: 1, ", i)
		fmt.Fprintf(&doubling, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	wide := "a: &a {" + keys.String() + "}\n"
	for name, text := range map[string]string{
		"a wide map":     wide + "b: [" + strings.Repeat("*a,", 3000) + "]",
		"many documents": wide + strings.Repeat("---\nb: *a\n", 3000),
		"a long text":    "a: &a " + strings.Repeat("x", 50_000) + "\nb: [" + strings.Repeat("*a,", 3000) + "]",
		"doubling":       "a0: &a0 x\n" + doubling.String(),
		"a cycle":        "a: &a {<<: *a}",
	} {
		if _, err := Documents([]byte(text)); !errors.As(err, new(*AliasError)) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	documents, err := Documents([]byte(wide + "b: [*a, *a]\n---\n"))
	check.Must(t, err)
	check.Equal(t, len(documents), 2)
}
