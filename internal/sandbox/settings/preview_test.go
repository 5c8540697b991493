package settings

import (
	"strconv"
	"strings"
	"testing"
)

func TestThePreviewDomainShapesALink(t *testing.T) {
	if got := Defaults(home).PreviewURL("t", "8642"); got != "http://t.localhost:8642/" {
		t.Errorf("by default a link is %s", got)
	}
	for domain, want := range map[string]string{
		"preview.example.com":          "http://t.preview.example.com:8642/",
		"*.Preview.Example.COM.":       "http://t.preview.example.com:8642/",
		"localhost:18642":              "http://t.localhost:18642/",
		"HTTPS://preview.example.com/": "https://t.preview.example.com/",
		"https://example.com:8443":     "https://t.example.com:8443/",
		"10-0-0-5.example.com":         "http://t.10-0-0-5.example.com:8642/",
	} {
		s := parsed(t, "terminal: {preview_domain: "+strconv.Quote(" "+domain+" ")+"}", nil, nil)
		if got := s.PreviewURL("t", "8642"); got != want {
			t.Errorf("%q: got %s, want %s", domain, got, want)
		}
	}
}

func TestWhatCannotHaveSubdomainsIsNoPreviewDomain(t *testing.T) {
	for _, domain := range []string{
		"10.0.0.5", "[::1]", "example.com/app", "ftp://example.com", "example.com:0", "example.com:http", "a b.example.com",
		"user@example.com", "a..example.com", "https://", strings.Repeat("a.", 200) + "com",
	} {
		_, err := Parse(home, []byte("terminal: {preview_domain: "+strconv.Quote(domain)+"}"), nil, environment(nil))
		if err == nil || !strings.Contains(err.Error(), "preview.example.com") {
			t.Errorf("%q: got %v", domain, err)
		}
	}
}
