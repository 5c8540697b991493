package secrets

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Secret is a value that one host may be sent.
type Secret struct {
	Name, Placeholder string
	// Value is empty if none is set.
	Value string
	// PlainHTTP says that it may be sent without TLS.
	PlainHTTP bool
}

// swap puts values into one request, and takes them out of its response.
type swap struct {
	secrets []Secret
	// masks lists what the sandbox must not see, longest first, since one value may hold another.
	masks []mask
	// used says that the request holds a value.
	used bool
}

type mask struct{ hidden, shown string }

// newSwap masks every secret, and inserts only those that may travel this way.
func newSwap(secrets []Secret, overTLS bool) *swap {
	s := new(swap)
	for _, secret := range secrets {
		s.hide(secret.Value, secret.Placeholder)
		if overTLS || secret.PlainHTTP {
			s.secrets = append(s.secrets, secret)
		}
	}
	return s
}

func (s *swap) hide(hidden, shown string) {
	if m := (mask{hidden, shown}); hidden != "" && !slices.Contains(s.masks, m) {
		s.masks = append(s.masks, m)
		slices.SortStableFunc(s.masks, func(a, b mask) int { return cmp.Compare(len(b.hidden), len(a.hidden)) })
	}
}

// insert replaces the placeholders in a request's headers and query.
func (s *swap) insert(header http.Header, target *url.URL) (err error) {
	for name, values := range header {
		if name == "Connection" || name == "Upgrade" {
			continue // They steer this proxy too.
		}
		for i := range values {
			if values[i], err = s.fillHeader(values[i]); err != nil {
				return err
			}
		}
	}
	target.RawQuery, err = s.fill(target.RawQuery, func(secret Secret) (string, error) {
		return strings.ReplaceAll(url.QueryEscape(secret.Value), "+", "%20"), nil
	})
	return err
}

func (s *swap) fillHeader(value string) (string, error) {
	scheme, encoded, _ := strings.Cut(value, " ")
	if encoded = strings.Trim(encoded, " ="); strings.EqualFold(scheme, "Basic") {
		if credentials, err := base64.RawStdEncoding.DecodeString(encoded); err == nil {
			filled, err := s.fill(string(credentials), func(secret Secret) (string, error) { return secret.Value, nil })
			if filled == string(credentials) || err != nil {
				return value, err
			}
			sent := base64.StdEncoding.EncodeToString([]byte(filled))
			s.hide(sent, base64.StdEncoding.EncodeToString(credentials))
			s.hide(strings.TrimRight(sent, "="), encoded)
			return scheme + " " + sent, nil
		}
	}
	return s.fill(value, func(secret Secret) (string, error) {
		if !httpguts.ValidHeaderFieldValue(secret.Value) {
			return "", fmt.Errorf("%s holds a line break or another control character, which no header can carry; set it again without", secret.Name)
		}
		return secret.Value, nil
	})
}

// fill makes one pass, so that a value is never searched for placeholders.
func (s *swap) fill(text string, encode func(Secret) (string, error)) (string, error) {
	var pairs []string
	for _, secret := range s.secrets {
		if !strings.Contains(text, secret.Placeholder) {
			continue
		}
		if secret.Value == "" {
			return "", fmt.Errorf("%s has no value; the operator can give it one with `hermes secret set %[1]s`", secret.Name)
		}
		value, err := encode(secret)
		if err != nil {
			return "", err
		}
		pairs = append(pairs, secret.Placeholder, value)
	}
	if len(pairs) == 0 {
		return text, nil
	}
	s.used = true
	return strings.NewReplacer(pairs...).Replace(text), nil
}

// maskHeader puts placeholders in place of values, so that a redirect or a link to the next page
// still works. It drops a header that has a value in its name.
func (s *swap) maskHeader(header http.Header) {
	for name, values := range header {
		if name == "Content-Length" {
			continue // A very short value may be in it by chance, and the body depends on it.
		}
		if slices.ContainsFunc(s.masks, func(m mask) bool { return strings.Contains(strings.ToLower(name), strings.ToLower(m.hidden)) }) {
			delete(header, name)
		}
		for i := range values {
			values[i] = s.maskText(values[i])
		}
	}
}

func (s *swap) maskText(text string) string {
	var masked strings.Builder
	for text != "" {
		shown, length := text[:1], 1
		for _, m := range s.masks {
			if n := spelledLength(text, m.hidden); n > 0 {
				shown, length = m.shown, n
				break
			}
		}
		masked.WriteString(shown)
		text = text[length:]
	}
	return masked.String()
}

// spelledLength returns how many bytes at the start of text spell value, or 0 if none do. Hosts
// differ in which bytes of a URL they escape, so each may be escaped or not.
func spelledLength(text, value string) int {
	if strings.HasPrefix(text, value) {
		return len(value)
	}
	at := 0
	for _, want := range []byte(value) {
		switch rest := text[at:]; {
		case isEscapeOf(rest, want):
			at += len("%00")
		case rest != "" && (rest[0] == want || rest[0] == '+' && want == ' '):
			at++
		default:
			return 0
		}
	}
	return at
}

func isEscapeOf(text string, want byte) bool {
	if len(text) < len("%00") || text[0] != '%' {
		return false
	}
	code, err := strconv.ParseUint(text[1:3], 16, 8)
	return err == nil && byte(code) == want
}
