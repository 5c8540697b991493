package secrets

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"hermes-supervisor/internal/sandbox/egress"
	"hermes-supervisor/internal/testutil/check"
)

// echo answers with what it got. Bodies are not masked, so the test can see it.
func echo(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s path=%s key=%s basic=%s:%s query=%s body=%s\n", r.Proto, r.URL.Path, r.Header.Get("X-Key"), user, password, r.URL.Query().Get("q"), body)
}

func TestCurlSendsThePlaceholderAndTheHostGetsTheValue(t *testing.T) {
	forEachVersion(t, func(t *testing.T, k kind) {
		s := newSite(t, k, echo)
		got := s.curl(t, "-H", "X-Key: token "+placeholder, "-u", "me:"+placeholder, "-d", placeholder, s.url+"/"+placeholder+"?q="+placeholder)
		protocol := map[kind]string{onlyHTTP1: "HTTP/1.1", withHTTP2: "HTTP/2.0"}[k]
		check.Equal(t, got, fmt.Sprintf("%s path=/%s key=token %s basic=me:%[3]s query=%[3]s body=%[2]s\n", protocol, placeholder, value))
		check.Equal(t, <-s.ended, "")
		check.Contains(t, s.curl(t, "--http1.1", "--no-alpn", "-u", placeholder+":", s.url), "HTTP/1.1", "basic="+value+": ")
		check.Contains(t, s.curl(t, "--http1.0", "--no-alpn", "-H", "Host:", s.url+"?q="+placeholder), "query="+value)
	})
}

func TestARequestIsOtherwiseAsItWasSent(t *testing.T) {
	s := newSite(t, onlyHTTP1, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil
		fmt.Fprintln(w, "<html>", r.RequestURI, r.Header)
	})
	got := s.curl(t, "-i", "-A", "", "--path-as-is", "-H", "X-Forwarded-For: 192.0.2.1", s.url+"/a%2Fb/../c?x=1;y=%zz&b&a")
	check.Contains(t, got, "<html> /a%2Fb/../c?x=1;y=%zz&b&a map[Accept:[*/*] X-Forwarded-For:[192.0.2.1]]")
	check.Equal(t, strings.Contains(got, "Content-Type"), false)
}

func TestPlainHTTPGetsOnlyASecretThatIsMeantForIt(t *testing.T) {
	s := newSite(t, plainHTTP, echo)
	s.set(Secret{Name: "TOKEN", Placeholder: placeholder, Value: value}, Secret{Name: "OPEN", Placeholder: "stands_in", Value: "in the open", PlainHTTP: true})
	check.Contains(t, s.curl(t, "--http2", "-H", "X-Key: stands_in "+placeholder, s.url+"?q=stands_in"), "HTTP/1.1", "key=in the open "+placeholder, "query=in the open")
}

func TestEveryRequestMustNameTheHostThatWasDialled(t *testing.T) {
	forEachVersion(t, func(t *testing.T, k kind) {
		s := newSite(t, k, echo)
		client := s.client(t)
		for _, c := range []struct {
			host   string
			status int
		}{{host, 200}, {"other.example.com", 403}, {"EXAMPLE.com.", 200}, {host + ":1", 403}, {"127.0.0.1", 403}, {host, 200}} {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+"?q="+placeholder, nil)
			request.Host = c.host
			response, err := client.Do(request)
			check.Must(t, err)
			_, _ = io.Copy(io.Discard, response.Body)
			check.Equal(t, fmt.Sprint(c.host, response.StatusCode), fmt.Sprint(c.host, c.status))
		}
		check.Equal(t, s.requests.Load(), 3)
	})
}

func TestRequestsThatAreRefused(t *testing.T) {
	s := newSite(t, onlyHTTP1, echo)
	for reason, args := range map[string][]string{
		"they must be the same": {"--request-target", "https://other.example.com/"},
		"not for a tunnel":      {"-X", "CONNECT", "--request-target", strings.TrimPrefix(s.url, "https://")},
		"must ask for a path":   {"--request-target", "https:other.example.com"},
		"TRACE":                 {"-X", "TRACE"},
	} {
		check.Contains(t, s.curl(t, append(args, "-i", "-H", "X-Key: "+placeholder, s.url)...), "403 Forbidden", reason)
		check.Contains(t, <-s.ended, reason)
	}
	check.Equal(t, s.requests.Load(), 0)
}

func TestAnAddressThatTheRulesRefuseIsA403(t *testing.T) {
	s := newSite(t, onlyHTTP1, echo, func(c *connection) {
		c.Dial = func(context.Context) (net.Conn, error) {
			return nil, &egress.RefusalError{Reason: "its address is denied"}
		}
	})
	check.Contains(t, s.curl(t, "-i", s.url), " 403 ", "its address is denied")
}

func TestTheRealHostIsVerified(t *testing.T) {
	for reason, change := range map[string]func(*connection){
		"unknown authority":    func(c *connection) { c.Roots = x509.NewCertPool() },
		"not git.corp.example": func(c *connection) { c.Host = "git.corp.example" },
	} {
		s := newSite(t, withHTTP2, echo, change)
		check.Contains(t, s.curl(t, "-i", "-H", "X-Key: "+placeholder, s.url), "502", reason, "terminal.egress_ca_files")
		check.Equal(t, s.requests.Load(), 0)
	}
}

func TestAHostMayBeAnAddress(t *testing.T) {
	s := newSite(t, withHTTP2, echo, func(c *connection) { c.Host = "127.0.0.1" })
	check.Contains(t, s.curl(t, s.url+"?q="+placeholder), "query="+value)
}

func TestANewValueHoldsOnAnOpenConnection(t *testing.T) {
	forEachVersion(t, func(t *testing.T, k kind) {
		s := newSite(t, k, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("q") == "last" {
				w.Header().Set("Connection", "close")
			}
			echo(w, r)
		})
		client := s.client(t)
		for _, c := range [][2]string{
			{"first", "query=first"}, {"last", "query=last"}, {"after the host closed", "query=after the host closed"},
			{"", "hermes secret set TOKEN"}, {"two\nlines", "TOKEN holds a line break"},
		} {
			s.set(Secret{Name: "TOKEN", Placeholder: placeholder, Value: c[0]})
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+"?q="+placeholder, nil)
			request.Header.Set("X-Key", placeholder)
			response, err := client.Do(request)
			check.Must(t, err)
			body, _ := io.ReadAll(response.Body)
			check.Contains(t, string(body), c[1])
		}
		check.Equal(t, len(s.ended), 0)
	})
}

func TestNothingIsSentUnderSettingsThatCannotBeRead(t *testing.T) {
	s := newSite(t, onlyHTTP1, echo, func(c *connection) {
		c.Secrets = func() ([]Secret, error) { return nil, errors.New("line 3 is wrong") }
	})
	check.Contains(t, s.curl(t, "-i", s.url), "502", "line 3 is wrong")
	check.Equal(t, s.requests.Load(), 0)
}

func TestTheValueIsMaskedInEveryHeaderOfAResponse(t *testing.T) {
	forEachVersion(t, func(t *testing.T, k kind) {
		s := newSite(t, k, func(w http.ResponseWriter, r *http.Request) {
			got := r.Header.Get("X-Key")
			w.Header().Set("Link", got)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Del("Link")
			w.Header().Set("Location", "/next?q="+url.QueryEscape(got))
			w.Header().Set("X-Lower", strings.ToLower(url.PathEscape(got)))
			w.Header().Set("X-Basic", r.Header.Get("Authorization"))
			w.Header().Set("Trailer", "X-Announced")
			fmt.Fprintln(w, "the body")
			_ = http.NewResponseController(w).Flush() // curl reads no trailer after a body of a known length.
			w.Header().Set("X-Announced", got)
			w.Header().Set(http.TrailerPrefix+"X-Late", got)
		})
		got := strings.ToLower(s.curl(t, "-D", "-", "-H", "X-Key: "+placeholder, "-u", "me:"+placeholder, s.url))
		shown := strings.ToLower(placeholder)
		check.Contains(t, got, "link: "+shown, "location: /next?q="+shown, "x-lower: "+shown, "x-announced: "+shown, "x-late: "+shown,
			strings.ToLower("x-basic: Basic bWU6aGVybWVzX3BsYWNlaG9sZGVyX1RPS0VOXzA="))
		check.Equal(t, strings.Contains(got, "t0ken"), false)
	})
}

func TestAnAnswerThatIsNotHTTPIsNotQuoted(t *testing.T) {
	s := newSite(t, onlyHTTP1, func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "%s\r\n\r\n", r.Header.Get("X-Key"))
	})
	got := s.curl(t, "-i", "-H", "X-Key: "+placeholder, s.url) + <-s.ended
	check.Contains(t, got, "502", "did not answer in HTTP")
	check.Equal(t, strings.Contains(got, "t0ken"), false)
}
