package redact

import "testing"

func TestSecretsAreMaskedAndControlsSpelledOut(t *testing.T) {
	secrets := Secrets{}.WithEnviron([]string{"HOME=/opt/data", "gh_token=ghp_1", "EMPTY_KEY=", "DB=pg://app:p%40ss@db/x"}).WithFile(map[string]string{
		"DEBUG": "true", "TERMINAL_DOCKER_IMAGE": "debian:slim", "API_SERVER_KEY": "abcd", "DSN": "abcd://long",
		"PEM": "first-half\r\nsecond-half", "QUOTED": `say "please"`,
	})
	for text, want := range map[string]string{
		"true debian:slim /opt/data": "true debian:slim /opt/data",
		"abcd://long abcd ghp_1":     "*** *** ***",
		"pg://app:p%40ss@db/x p@ss":  "pg://app:***@db/x ***",
		"second-half":                "***",
		`{"k": "say \"please\""}`:    `{"k": "***"}`,
		"\x1b[1ma\tb\x00\u009b\r":    `\x1b[1ma` + "\t" + `b\x00\x9b`,
		"gpj.\u202eexe \xff 世界":      `gpj.\u202eexe ` + "\ufffd 世界",
	} {
		if got := secrets.Text(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
