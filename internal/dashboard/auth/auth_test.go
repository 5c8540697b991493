package auth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

// load takes the variables without their prefix, as NAME=value.
func load(variables ...string) (Settings, error) {
	return Load(func(name string) string {
		for _, variable := range variables {
			if value, ok := strings.CutPrefix(prefix+variable, name+"="); ok {
				return value
			}
		}
		return ""
	})
}

// newGuard wraps a handler that prints the user and the path.
func newGuard(t *testing.T, variables ...string) *Guard {
	t.Helper()
	s, err := load(variables...)
	if err != nil {
		t.Fatal(err)
	}
	return New(s, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "inside %s as %s", r.URL.Path, User(r.Context()))
	}), zerolog.Nop())
}

// ask sends a request given as "METHOD /path body", with headers as "Name: value". The header From sets the
// peer's address.
func ask(g *Guard, request string, headers ...string) *httptest.ResponseRecorder {
	parts := strings.SplitN(request+" ", " ", 3)
	r := httptest.NewRequest(parts[0], "http://localhost:9119"+parts[1], strings.NewReader(strings.TrimSpace(parts[2])))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "Host":
			r.Host = value
		case "From":
			r.RemoteAddr = value
		default:
			r.Header.Set(name, value)
		}
	}
	w := httptest.NewRecorder()
	g.ServeHTTP(w, r)
	return w
}

func want(t *testing.T, w *httptest.ResponseRecorder, status int, text string) {
	t.Helper()
	if body := w.Body.String(); w.Code != status || !strings.Contains(body, text) || status != http.StatusOK && strings.HasPrefix(body, "inside") {
		t.Errorf("got %d %.3000q, want %d %q", w.Code, body, status, text)
	}
}

// cookie is the header that sends back the last cookie that an answer set.
func cookie(t *testing.T, w *httptest.ResponseRecorder) string {
	t.Helper()
	all := w.Result().Cookies()
	if len(all) == 0 {
		t.Fatalf("no cookie in %d %s", w.Code, w.Body)
	}
	return "Cookie: " + all[len(all)-1].Name + "=" + all[len(all)-1].Value
}

func TestUnsafeOrInvalidSettingsAreRejected(t *testing.T) {
	const openID = "OAUTH_CLIENT_ID=id OAUTH_ISSUER=https://id.example "
	for variables, text := range map[string]string{
		"":                                      "set HERMES_DASHBOARD_PASSWORD",
		"HOST=::":                               "with no sign-in",
		"HOST=localhost.example":                "with no sign-in",
		"PASSWORD=\t":                           "with no sign-in",
		"INSECURE=0":                            "with no sign-in",
		"TUI=1 URL=https://x.example":           "with no sign-in",
		"INSECURE=maybe":                        "HERMES_DASHBOARD_INSECURE:",
		"OAUTH_CLIENT_ID=id INSECURE=1":         "set HERMES_DASHBOARD_OAUTH_ISSUER",
		"OAUTH_ISSUER=https://x HOST=127.0.0.1": "set HERMES_DASHBOARD_OAUTH_CLIENT_ID",
		openID:                                  "set HERMES_DASHBOARD_OAUTH_ALLOW",
		openID + "OAUTH_ALLOW=*@example.com":    "whole e-mail addresses",
		"PASSWORD_FILE=/missing INSECURE=1":     "PASSWORD_FILE must be a file",
		"PASSWORD=x PASSWORD_FILE=/y":           "keep one",
		"PASSWORD=x PORT=70000":                 "1 to 65535",
		"PASSWORD=x URL=example.com":            "HERMES_DASHBOARD_URL is not",
	} {
		if _, err := load(strings.Split(variables, " ")...); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%q: got %v, want %q", variables, err, text)
		}
	}
}

func TestAPasswordFileIsReadAsPeopleSaveIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	for content, password := range map[string]string{
		"a b": "a b", "a b\n": "a b", "\ufeffa b \r\n\r\n": "a b", "\xff\xfea\x00 \x00b\x00\r\x00\n\x00": "a b", "\n": "", "a\nb": "",
	} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if s, err := load("PASSWORD_FILE="+file, "INSECURE=1"); s.Password != password || (err != nil) != (password == "") {
			t.Errorf("%q: got %q, %v", content, s.Password, err)
		}
	}
}

func TestASignInHoldsOnAnyAddressAndWithInsecureOn(t *testing.T) {
	for _, other := range []string{"HOST=0.0.0.0", "HOST=127.0.0.1", "INSECURE=1"} {
		g := newGuard(t, "PASSWORD=sesame", other)
		want(t, ask(g, "GET /"), http.StatusUnauthorized, "Sign in")
		want(t, ask(g, "POST /login password=Sesame"), http.StatusUnauthorized, "not the password")
		session := cookie(t, ask(g, "POST /login password=sesame"))
		want(t, ask(g, "GET /", session), http.StatusOK, "inside / as operator")
		want(t, ask(g, "GET /", session+"x"), http.StatusUnauthorized, "Sign in")
	}
}

func TestLoopbackIsOpenButNotToForeignHostsOrOrigins(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "[::1]", "LocalHost"} {
		g := newGuard(t, "HOST="+host, "URL=https://public.example")
		for _, name := range []string{"localhost:9119", "127.0.0.1:8000", "[::1]:9119"} {
			want(t, ask(g, "POST /stop", "Host: "+name, "Origin: http://"+name), http.StatusOK, "inside")
		}
		for _, name := range []string{"other.example:9119", "localhost.other.example", "public.example", ""} {
			want(t, ask(g, "GET /", "Host: "+name), http.StatusForbidden, "only to localhost")
		}
		want(t, ask(g, "GET /", "Origin: http://other.example"), http.StatusForbidden, "another site")
	}
}

func TestInsecureOpensItToAnyHost(t *testing.T) {
	want(t, ask(newGuard(t, "INSECURE= Yes"), "GET /", "Host: nas.example:9119"), http.StatusOK, "inside")
	want(t, ask(newGuard(t, "INSECURE=1", "HOST=::1", "URL=https://public.example"), "GET /", "Host: public.example"), http.StatusOK, "inside")
}

func TestCrossSiteRequestsAreRefusedEvenWithASession(t *testing.T) {
	for _, variable := range []string{"PASSWORD=sesame", "INSECURE=1", "HOST=127.0.0.1"} {
		g, session := newGuard(t, variable), "Cookie: "
		if g.settings.SignIn() {
			session = cookie(t, ask(g, "POST /login password=sesame"))
		}
		for _, header := range []string{
			"Origin: https://other.example", "Origin: http://localhost:8000", "Origin: null", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
		} {
			for _, request := range []string{"POST /stop", "POST /login password=sesame", "POST /logout"} {
				want(t, ask(g, request, session, header), http.StatusForbidden, "another site")
			}
		}
		want(t, ask(g, "POST /stop", session, "Origin: http://localhost:9119", "Sec-Fetch-Site: same-origin"), http.StatusOK, "inside")
	}
}

func TestCookiesAndThePolicyAreStrict(t *testing.T) {
	for address, secure := range map[string]bool{"": false, "https://public.example": true} {
		g := newGuard(t, "PASSWORD=sesame", "URL="+address)
		signedIn := ask(g, "POST /login password=sesame")
		if c := signedIn.Result().Cookies()[0]; !c.HttpOnly || c.SameSite != http.SameSiteLaxMode || c.Secure != secure {
			t.Errorf("got %s", c)
		}
		for _, w := range []*httptest.ResponseRecorder{ask(g, "GET /login"), ask(g, "GET /", cookie(t, signedIn))} {
			got := w.Header().Get("Content-Security-Policy")
			if !strings.Contains(got, "default-src 'none'") || !strings.Contains(got, "frame-ancestors 'none'") || strings.Contains(got, "unsafe") {
				t.Errorf("got %q", got)
			}
		}
	}
}

func TestBehindAProxyItWorksUnderAPathAndAnotherHost(t *testing.T) {
	g := newGuard(t, "PASSWORD=sesame", "URL=https://Public.example:443/hermes/")
	for _, base := range []string{"", "/hermes"} {
		if to := ask(g, "GET "+base+"/?service=web", "Accept: text/html").Header().Get("Location"); to != "login?service=web" {
			t.Errorf("a visitor with no session is sent to %q", to)
		}
		w := ask(g, "POST "+base+"/login?service=web password=sesame", "Origin: https://public.example")
		if to := w.Header().Get("Location"); to != "./?service=web" {
			t.Errorf("after the form comes %q", to)
		}
		want(t, ask(g, "GET "+base+"/logs", cookie(t, w)), http.StatusOK, "inside /logs")
	}
}

func TestWrongPasswordsAreRateLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, "PASSWORD=sesame")
		var judged atomic.Int32
		var guessers sync.WaitGroup
		for i := range 40 {
			guessers.Go(func() {
				if ask(g, "POST /login password=no", fmt.Sprintf("X-Forwarded-For: 192.0.2.%d", i)).Code == http.StatusUnauthorized {
					judged.Add(1)
				}
			})
		}
		guessers.Wait()
		if judged.Load() != guessBurst {
			t.Errorf("%d guesses were judged", judged.Load())
		}
		want(t, ask(g, "POST /login password=sesame"), http.StatusTooManyRequests, "Try again in 12 s")
		want(t, ask(g, "GET /metrics", "Authorization: Bearer sesame"), http.StatusTooManyRequests, "Too many")
		want(t, ask(g, "POST /login password=sesame", "From: 192.0.2.7:1"), http.StatusSeeOther, "")
		time.Sleep(guessEvery + time.Second)
		want(t, ask(g, "POST /login password=sesame"), http.StatusSeeOther, "")
	})
}

func TestManyAddressesShareOneLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for pattern, limit := range map[string]int{"From: 192.0.2.%d:1": allGuessBurst, "From: [2001:db8::%d]:1": guessBurst} {
			g := newGuard(t, "PASSWORD=sesame")
			for i := range limit {
				want(t, ask(g, "GET /metrics", "Authorization: Bearer no", fmt.Sprintf(pattern, i)), http.StatusUnauthorized, "")
			}
			want(t, ask(g, "POST /login password=no", fmt.Sprintf(pattern, limit)), http.StatusTooManyRequests, "")
		}
	})
}

func TestAScraperGivesThePasswordForMetricsAlone(t *testing.T) {
	g := newGuard(t, "PASSWORD=sesame")
	for _, credentials := range []string{"Authorization: Bearer sesame", "Authorization: Basic cHJvbTpzZXNhbWU="} {
		for range 2 * guessBurst {
			want(t, ask(g, "GET /metrics", credentials), http.StatusOK, "inside /metrics")
		}
		want(t, ask(g, "GET /logs", credentials), http.StatusUnauthorized, "Sign in")
	}
	want(t, ask(g, "GET /metrics"), http.StatusUnauthorized, "Basic or Bearer")
}

func TestAStreamEndsWithItsSession(t *testing.T) {
	for name, end := range map[string]func(g *Guard, session string){
		"sign-out": func(g *Guard, session string) { ask(g, "POST /logout", session) },
		"age":      func(*Guard, string) { time.Sleep(sessionLifetime) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := newGuard(t, "PASSWORD=sesame")
				var open atomic.Int32
				g.inner = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					open.Add(1)
					<-r.Context().Done()
					open.Add(-1)
				})
				session := cookie(t, ask(g, "POST /login password=sesame"))
				go ask(g, "GET /logs", session)
				synctest.Wait()
				before := open.Load()
				end(g, session)
				synctest.Wait()
				if before != 1 || open.Load() != 0 {
					t.Fatalf("%d streams were open, and then %d", before, open.Load())
				}
				want(t, ask(g, "GET /", session), http.StatusUnauthorized, "Sign in")
			})
		})
	}
}
