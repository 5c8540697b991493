package suggest

import "testing"

func TestHint(t *testing.T) {
	names := []string{"command", "restart", "env", "env_file", "docker_image"}
	for word, want := range map[string]string{
		"comand": `; did you mean "command"?`,
		"evn":    `; did you mean "env"?`,
		"IMAGE":  `; did you mean "docker_image"?`,
		"zebra":  "",
	} {
		if got := Hint(word, names); got != want {
			t.Errorf("Hint(%q) = %q, want %q", word, got, want)
		}
	}
}
