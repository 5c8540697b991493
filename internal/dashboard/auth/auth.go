// Package auth decides who may use the dashboard. It wraps the whole handler, so a route cannot be left open
// by mistake: a visitor who has not signed in gets only the sign-in pages.
package auth

import (
	"context"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/rs/zerolog"
)

// MetricsPath also takes the password as Basic or Bearer credentials, for Prometheus.
const MetricsPath = "/metrics"

// These bound a request's body.
const (
	formLimit   = 16 << 10
	formTimeout = 30 * time.Second
)

const policy = "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; img-src 'self'"

// Guard is middleware that passes on only the requests of users who may use the dashboard.
type Guard struct {
	settings  Settings
	inner     http.Handler
	log       zerolog.Logger
	mux       *http.ServeMux
	crossSite *http.CrossOriginProtection
	sessions  sessions
	limiter   *loginLimiter
	form      *template.Template
	issuer    atomic.Pointer[oidc.Provider]
}

// New wraps inner in a Guard. The context of a request that reaches inner is cancelled when its session ends.
func New(s Settings, inner http.Handler, log zerolog.Logger) *Guard {
	g := &Guard{settings: s, inner: inner, log: log, mux: http.NewServeMux(), crossSite: http.NewCrossOriginProtection(), limiter: newLoginLimiter()}
	g.form = template.Must(template.New("form").Parse(formHTML))
	if s.URL != nil {
		_ = g.crossSite.AddTrustedOrigin(s.URL.Scheme + "://" + s.URL.Host) // Load has checked it.
	}
	g.mux.HandleFunc("/", g.requireSession)
	g.mux.HandleFunc("GET /login", func(w http.ResponseWriter, r *http.Request) { g.showForm(w, r, http.StatusOK, "") })
	g.mux.HandleFunc("POST /logout", g.signOut)
	if s.Password != "" {
		g.mux.HandleFunc("POST /login", g.postPassword)
	}
	if s.OpenID != nil {
		g.mux.HandleFunc("GET /oidc-start", g.startOpenID)
		g.mux.HandleFunc("GET "+callbackPath, g.finishOpenID)
	}
	return g
}

func (g *Guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy+"; script-src 'self'; style-src 'self'; connect-src 'self'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin") // With no-referrer, a form's Origin would be "null".
	h.Set("Cache-Control", "no-store")
	r.Body = http.MaxBytesReader(w, r.Body, formLimit)
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(formTimeout)) // This fails only on a writer that is not a network connection.
	}

	// A proxy that serves the dashboard under a path may or may not strip that path.
	if u := g.settings.URL; u != nil && u.Path != "" {
		if r.URL.Path == u.Path {
			redirect(w, u.EscapedPath()+"/")
			return
		}
		if strings.HasPrefix(r.URL.Path, u.Path+"/") {
			http.StripPrefix(u.Path, http.HandlerFunc(g.checkSite)).ServeHTTP(w, r)
			return
		}
	}
	g.checkSite(w, r)
}

// checkSite rejects cross-site requests, and passes the others on.
func (g *Guard) checkSite(w http.ResponseWriter, r *http.Request) {
	switch {
	case !g.allowedHost(r.Host):
		http.Error(w, "With no sign-in, the dashboard answers only to localhost. To use another name, set "+prefix+"PASSWORD.", http.StatusForbidden)
	case r.URL.Path != callbackPath && !g.allowedOrigin(r), g.crossSite.Check(r) != nil:
		http.Error(w, "This request came from another site. Behind a proxy, set "+prefix+"URL to the address that people use.", http.StatusForbidden)
	case g.settings.SignIn():
		g.mux.ServeHTTP(w, r)
	default:
		g.inner.ServeHTTP(w, r)
	}
}

// allowedHost protects a dashboard without sign-in from DNS rebinding, in which another site points its name
// at loopback.
func (g *Guard) allowedHost(host string) bool {
	s := g.settings
	return s.SignIn() || s.Exposed() || loopback((&url.URL{Host: host}).Hostname()) ||
		s.Insecure && s.URL != nil && strings.EqualFold(host, s.URL.Host)
}

// allowedOrigin checks the Origin header. It applies to every method, because a WebSocket is opened with GET.
func (g *Guard) allowedOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if public := g.settings.URL; origin == "" || public != nil && origin == public.Scheme+"://"+public.Host {
		return true
	}
	u, err := url.Parse(origin)
	return err == nil && u.Host != "" && strings.EqualFold(u.Host, r.Host)
}

func (g *Guard) requireSession(w http.ResponseWriter, r *http.Request) {
	if s := g.sessions.find(g.cookieValue(r, sessionCookie)); s != nil {
		ctx, cancel := context.WithCancel(context.WithValue(r.Context(), userKey{}, s.user))
		defer cancel()
		defer context.AfterFunc(s.life, cancel)()
		g.inner.ServeHTTP(w, r.WithContext(ctx))
		return
	}
	switch {
	case r.URL.Path == MetricsPath && g.settings.Password != "":
		g.requireScraperPassword(w, r)
	case r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html"):
		redirect(w, strings.Repeat("../", max(0, strings.Count(r.URL.Path, "/")-1))+"login"+query(r))
	default:
		http.Error(w, "Sign in first.", http.StatusUnauthorized)
	}
}

type userKey struct{}

// User returns who made a request: an e-mail address, "operator" after a password, or "" with no sign-in.
func User(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}

// redirect keeps a target relative, which http.Redirect would not: a proxy may have added a path.
func redirect(w http.ResponseWriter, target string) {
	w.Header().Set("Location", target)
	w.WriteHeader(http.StatusSeeOther)
}

// query returns the request's query string, so that the requested view survives sign-in. It cannot redirect
// to another site.
func query(r *http.Request) string {
	if encoded := r.URL.Query().Encode(); encoded != "" {
		return "?" + encoded
	}
	return ""
}
