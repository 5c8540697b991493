// Package redact makes what a service wrote fit to show: its secrets are masked, and characters
// that would act instead of appear are spelled out.
package redact

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Mask stands for a secret.
const Mask = "***"

// Values shorter than these would match ordinary words.
const shortestSecret, shortestValue = 4, 8

// Secrets are values to hide. The zero value hides none.
type Secrets struct {
	// values is longest first, so that one which contains another is hidden whole.
	values []string
}

// With returns s and these secrets.
func (s Secrets) With(secrets ...string) Secrets {
	values := slices.Clone(s.values)
	for _, secret := range secrets {
		// A log has a value of several lines as several lines, or quoted on one.
		quoted := strconv.Quote(secret)
		forms := []string{secret, quoted[1 : len(quoted)-1]}
		// A command line has it quoted for the shell, or as part of a URL.
		forms = append(forms, strings.ReplaceAll(secret, "'", `'\''`), strings.ReplaceAll(secret, "'", `'"'"'`), url.QueryEscape(secret))
		for form := range strings.Lines(strings.Join(forms, "\n")) {
			if form = strings.TrimSpace(form); len(form) >= shortestSecret {
				values = append(values, form)
			}
		}
	}
	return Secrets{}.Join(Secrets{values})
}

// Join returns the secrets of both.
func (s Secrets) Join(other Secrets) Secrets {
	values := slices.Concat(s.values, other.values)
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return Secrets{values: slices.Compact(values)}
}

// WithFile adds the values of an env file, but for our own settings and short ones such as "true".
func (s Secrets) WithFile(values map[string]string) Secrets {
	var secrets []string
	for name, value := range values {
		setting := strings.HasPrefix(name, "TERMINAL_") || strings.HasPrefix(name, "API_SERVER_")
		if secrets = append(secrets, secretsIn(name, value)...); len(value) >= shortestValue && !setting {
			secrets = append(secrets, value)
		}
	}
	return s.With(secrets...)
}

// WithEnviron adds what is secret by the look of it in NAME=value entries.
func (s Secrets) WithEnviron(environ []string) Secrets {
	var secrets []string
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		secrets = append(secrets, secretsIn(name, value)...)
	}
	return s.With(secrets...)
}

// secretsIn returns a value whose name says that it is secret, and the password in one that is a URL.
func secretsIn(name, value string) (secrets []string) {
	if secretName(name) {
		secrets = append(secrets, value)
	}
	if u, err := url.Parse(value); err == nil && u.User != nil {
		password, _ := u.User.Password()
		_, asWritten, _ := strings.Cut(u.User.String(), ":")
		secrets = append(secrets, password, asWritten)
	}
	return secrets
}

func secretName(name string) bool {
	return slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "_PASS", "CREDENTIALS"}, func(end string) bool {
		return strings.HasSuffix(strings.ToUpper(name), end)
	})
}

// Hide returns text with the secrets masked, and all else as it is.
func (s Secrets) Hide(text string) string {
	for _, value := range s.values {
		text = strings.ReplaceAll(text, value, Mask)
	}
	return text
}

// Text returns text as it may be shown. Newlines and tabs stay.
func (s Secrets) Text(text string) string {
	text = strings.ToValidUTF8(strings.TrimSuffix(s.Hide(text), "\r"), "\ufffd")
	if !strings.ContainsFunc(text, acts) {
		return text
	}
	var shown strings.Builder
	for _, r := range text {
		switch {
		case !acts(r):
			shown.WriteRune(r)
		case r <= 0xff:
			fmt.Fprintf(&shown, `\x%02x`, r)
		default:
			fmt.Fprintf(&shown, `\u%04x`, r)
		}
	}
	return shown.String()
}

// acts includes the marks that reverse the text after them.
func acts(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || r > 0xff && unicode.Is(unicode.Bidi_Control, r)
}
