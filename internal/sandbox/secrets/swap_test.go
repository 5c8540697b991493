package secrets

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"hermes-supervisor/internal/testutil/check"
)

func TestHeadersAreFilled(t *testing.T) {
	basic := func(credentials string) string { return base64.StdEncoding.EncodeToString([]byte(credentials)) }
	secrets := []Secret{{Name: "A", Placeholder: "first_0", Value: "holds second_0"}, {Name: "B", Placeholder: "second_0", Value: "two"}}
	for sent, want := range map[string]string{
		"first_0, second_0, first_0":                            "holds second_0, two, holds second_0",
		"Bearer third_0":                                        "Bearer third_0",
		"basic  " + basic("second_0:first_0"):                   "basic " + basic("two:holds second_0"),
		"Basic " + strings.TrimRight(basic("me:second_0"), "="): "Basic " + basic("me:two"),
		"Basic " + basic("me:other"):                            "Basic " + basic("me:other"),
		"Basic second_0":                                        "Basic two",
		"Basic":                                                 "Basic",
	} {
		got, err := newSwap(secrets, true).fillHeader(sent)
		check.Must(t, err)
		check.Equal(t, got, want)
	}
}

func TestMaskingKeepsTheBodysLengthAndDropsATellingName(t *testing.T) {
	s := newSwap([]Secret{{Placeholder: "short", Value: "12"}, {Placeholder: "long", Value: "12abc"}, {Placeholder: "unset"}}, false)
	header := http.Header{"Content-Length": {"12"}, "X-12abc": {"1"}, "X-Both": {"12abc 12"}}
	s.maskHeader(header)
	check.Equal(t, len(header), 2)
	check.Equal(t, header.Get("Content-Length")+" "+header.Get("X-Both"), "12 long short")
}

// A host that repeats a request's query or credentials in a header gives back just what the sandbox sent.
func FuzzWhatIsInsertedIsMasked(f *testing.F) {
	f.Add(value)
	f.Add("a b%20c&d=é%25")
	f.Fuzz(func(t *testing.T, rest string) {
		secret := "\xfe" + rest // Nothing else in the request starts so.
		s := newSwap([]Secret{{Name: "TOKEN", Placeholder: placeholder, Value: secret}}, true)
		request := &http.Request{Header: http.Header{}, URL: &url.URL{RawQuery: "q=" + placeholder}}
		request.SetBasicAuth("me", placeholder)
		credentials := request.Header.Get("Authorization")
		check.Must(t, s.insert(request.Header, request.URL))
		_, password, _ := request.BasicAuth()
		check.Equal(t, password, secret)
		check.Equal(t, request.URL.Query().Get("q"), secret)
		check.Equal(t, s.maskText(request.Header.Get("Authorization")), credentials)
		for _, spelled := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret), strings.TrimPrefix(request.URL.RawQuery, "q=")} {
			check.Equal(t, s.maskText(spelled), placeholder)
		}
	})
}
