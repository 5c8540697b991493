package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	sessionCookie   = "hermes_session"
	sessionLifetime = 7 * 24 * time.Hour
	// maxSessions bounds memory. Beyond it, a new session ends the oldest.
	maxSessions = 256
)

type session struct {
	// key is the hash of the cookie, so that comparison time reveals nothing about the cookie.
	key  [sha256.Size]byte
	user string
	life context.Context
	end  context.CancelFunc
}

// sessions are kept in memory only, so a restart with a new password or allow-list signs everyone out.
type sessions struct {
	mu   sync.Mutex
	open []*session
}

func (all *sessions) start(user string) (token string) {
	token = rand.Text()
	s := &session{key: sha256.Sum256([]byte(token)), user: user}
	s.life, s.end = context.WithTimeout(context.Background(), sessionLifetime)

	all.mu.Lock()
	defer all.mu.Unlock()
	all.open = append(slices.DeleteFunc(all.open, func(old *session) bool { return old.life.Err() != nil }), s)
	if len(all.open) > maxSessions {
		all.open[0].end()
	}
	return token
}

func (all *sessions) find(token string) *session {
	key := sha256.Sum256([]byte(token))
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.open {
		if s.key == key && s.life.Err() == nil {
			return s
		}
	}
	return nil
}

func (g *Guard) signIn(w http.ResponseWriter, r *http.Request, user, view string) {
	g.setCookie(w, r, sessionCookie, g.sessions.start(user), sessionLifetime)
	g.log.Info().Str("user", user).Str("from", r.RemoteAddr).Msg("signed in")
	redirect(w, "./"+view)
}

func (g *Guard) signOut(w http.ResponseWriter, r *http.Request) {
	if s := g.sessions.find(g.cookieValue(r, sessionCookie)); s != nil {
		s.end()
	}
	g.setCookie(w, r, sessionCookie, "", -time.Second)
	redirect(w, "login")
}

// cookieName depends on the dashboard's address. Cookies ignore ports, so two dashboards on one host would
// otherwise sign each other out.
func (g *Guard) cookieName(r *http.Request, kind string) string {
	return fmt.Sprintf("%s_%08x", kind, crc32.ChecksumIEEE([]byte(g.address(r))))
}

func (g *Guard) cookieValue(r *http.Request, kind string) string {
	cookie, err := r.Cookie(g.cookieName(r, kind))
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (g *Guard) setCookie(w http.ResponseWriter, r *http.Request, kind, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: g.cookieName(r, kind), Value: value, MaxAge: int(life.Seconds()), HttpOnly: true, Secure: g.overTLS(r),
		// Strict would omit the cookie on the redirect back from an issuer, and on a link from an alert.
		SameSite: http.SameSiteLaxMode,
	})
}

func (g *Guard) overTLS(r *http.Request) bool {
	if u := g.settings.URL; u != nil {
		return u.Scheme == "https"
	}
	return r.Header.Get("X-Forwarded-Proto") == "https"
}

// address returns the dashboard's URL as the browser sees it, with no final slash.
func (g *Guard) address(r *http.Request) string {
	switch {
	case g.settings.URL != nil:
		return g.settings.URL.String()
	case g.overTLS(r):
		return "https://" + r.Host
	}
	return "http://" + r.Host
}
