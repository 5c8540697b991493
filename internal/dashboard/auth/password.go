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

// Wrong passwords are limited for each address and, against many addresses, for all together.
const (
	guessBurst, guessEvery       = 5, 12 * time.Second
	allGuessBurst, allGuessEvery = 50, time.Second
)

type guesses struct {
	mu   sync.Mutex
	all  *rate.Limiter
	each map[netip.Prefix]*rate.Limiter
}

func newGuesses() *guesses {
	return &guesses{all: rate.NewLimiter(rate.Every(allGuessEvery), allGuessBurst), each: map[netip.Prefix]*rate.Limiter{}}
}

// note counts a wrong attempt. With a wait above 0 the attempt was not allowed, and the caller
// must not reveal whether it was right.
func (g *guesses) note(from netip.Prefix, right bool) (wait time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	own := g.each[from]
	if own == nil {
		own = rate.NewLimiter(rate.Every(guessEvery), guessBurst)
	}
	if wait = max(untilNext(own), untilNext(g.all)); wait > 0 || right {
		return wait
	}
	own.Allow()
	g.all.Allow()
	maps.DeleteFunc(g.each, func(_ netip.Prefix, l *rate.Limiter) bool { return l.Tokens() >= guessBurst })
	g.each[from] = own
	return 0
}

func untilNext(l *rate.Limiter) time.Duration {
	return time.Duration(math.Ceil(max(0, 1-l.Tokens())/float64(l.Limit()))) * time.Second
}

// network is who is guessing. It ignores X-Forwarded-For, which the guesser could write, and
// takes an IPv6 /64 as one, since one machine has all of it.
func network(r *http.Request) netip.Prefix {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // Any that cannot be read share the zero value.
	addr := peer.Addr().Unmap()
	from, _ := addr.Prefix(min(addr.BitLen(), 64))
	return from
}

// checkPassword returns 200, or another status with the reason.
func (g *Gate) checkPassword(w http.ResponseWriter, r *http.Request, given string) (status int, problem string) {
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(g.settings.Password))
	right := subtle.ConstantTimeCompare(got[:], want[:]) == 1
	if wait := g.guesses.note(network(r), right); wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(wait.Seconds())))
		return http.StatusTooManyRequests, fmt.Sprintf("Too many wrong passwords. Try again in %.0f s.", wait.Seconds())
	}
	if !right {
		g.log.Warn().Str("from", r.RemoteAddr).Msg("wrong password")
		return http.StatusUnauthorized, "That is not the password."
	}
	return http.StatusOK, ""
}

func (g *Gate) takePassword(w http.ResponseWriter, r *http.Request) {
	if status, problem := g.checkPassword(w, r, r.PostFormValue("password")); status != http.StatusOK {
		g.showForm(w, r, status, problem)
		return
	}
	g.signIn(w, r, "operator", query(r))
}

func (g *Gate) admitScraper(w http.ResponseWriter, r *http.Request) {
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
