package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Wrong passwords are rate-limited per client address, and also in total, against guesses from many
// addresses.
const (
	guessBurst, guessEvery       = 5, 12 * time.Second
	allGuessBurst, allGuessEvery = 50, time.Second
)

type loginLimiter struct {
	mu        sync.Mutex
	all       *rate.Limiter
	byNetwork map[netip.Prefix]*rate.Limiter
}

func newLoginLimiter() *loginLimiter {
	return &loginLimiter{all: rate.NewLimiter(rate.Every(allGuessEvery), allGuessBurst), byNetwork: map[netip.Prefix]*rate.Limiter{}}
}

// record counts an attempt if it was wrong. A wait above 0 means that the attempt is over the limit, and the
// caller must not reveal whether the password was right.
func (g *loginLimiter) record(from netip.Prefix, right bool) (wait time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	client := g.byNetwork[from]
	if client == nil {
		client = rate.NewLimiter(rate.Every(guessEvery), guessBurst)
	}
	if wait = max(untilNext(client), untilNext(g.all)); wait > 0 || right {
		return wait
	}
	client.Allow()
	g.all.Allow()
	maps.DeleteFunc(g.byNetwork, func(_ netip.Prefix, l *rate.Limiter) bool { return l.Tokens() >= guessBurst })
	g.byNetwork[from] = client
	return 0
}

func untilNext(l *rate.Limiter) time.Duration {
	return time.Duration(math.Ceil(max(0, 1-l.Tokens())/float64(l.Limit()))) * time.Second
}

// clientNetwork returns the key for a client's rate limit. It ignores X-Forwarded-For, which a client can
// forge, and treats an IPv6 /64 as one client, since one machine can use all of it.
func clientNetwork(r *http.Request) netip.Prefix {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // Addresses that cannot be parsed share the zero value.
	addr := peer.Addr().Unmap()
	from, _ := addr.Prefix(min(addr.BitLen(), 64))
	return from
}

// checkPassword returns 200, or another status with the reason.
func (g *Guard) checkPassword(w http.ResponseWriter, r *http.Request, given string) (status int, problem string) {
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(g.settings.Password))
	right := subtle.ConstantTimeCompare(got[:], want[:]) == 1
	if wait := g.limiter.record(clientNetwork(r), right); wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(wait.Seconds())))
		return http.StatusTooManyRequests, fmt.Sprintf("Too many wrong passwords. Try again in %.0f s.", wait.Seconds())
	}
	if !right {
		g.log.Warn().Str("from", r.RemoteAddr).Msg("wrong password")
		return http.StatusUnauthorized, "That is not the password."
	}
	return http.StatusOK, ""
}

func (g *Guard) postPassword(w http.ResponseWriter, r *http.Request) {
	if status, problem := g.checkPassword(w, r, r.PostFormValue("password")); status != http.StatusOK {
		g.showForm(w, r, status, problem)
		return
	}
	g.signIn(w, r, "operator", query(r))
}

func (g *Guard) requireScraperPassword(w http.ResponseWriter, r *http.Request) {
	_, password, given := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		password, given = token, true
	}
	status, problem := http.StatusUnauthorized, "Give the dashboard's password, as Basic or Bearer credentials."
	if given {
		status, problem = g.checkPassword(w, r, password)
	}
	if status == http.StatusOK {
		g.inner.ServeHTTP(w, r)
		return
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="hermes metrics"`)
	http.Error(w, problem, status)
}
