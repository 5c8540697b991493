package httpapi

import (
	"context"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"

	"hermes-supervisor/internal/sandbox"
)

// Previews serves the preview links of a profile.
type Previews struct {
	Dir sandbox.LinkDir
	// Key returns the API's key, which no sandbox may see.
	Key func() string

	mu sync.Mutex
	// visits holds the requests under way.
	visits map[*visit]struct{}
}

type visit struct {
	token string
	end   context.CancelCauseFunc
}

func errLinkGone() error {
	return sandbox.Errorf(sandbox.CodeNotFound, "the link is no longer in force")
}

// Revoke ends the requests and WebSockets that came through a link.
func (p *Previews) Revoke(link sandbox.Link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for v := range p.visits {
		if v.token == link.Token {
			v.end(errLinkGone())
		}
	}
}

func (p *Previews) begin(ctx context.Context, token string) (_ context.Context, done func()) {
	ctx, end := context.WithCancelCause(ctx)
	v := &visit{token, end}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.visits == nil {
		p.visits = map[*visit]struct{}{}
	}
	p.visits[v] = struct{}{}
	return ctx, func() {
		end(nil)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.visits, v)
	}
}

// Before takes the requests whose host starts with a token, and passes the others to api. Such a host never
// leads to the API, so a page that outlives its link does not share an origin with it.
func (p *Previews) Before(api http.Handler, s *Server) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, ok := sandbox.TokenOf(r.Host)
		if !ok {
			api.ServeHTTP(w, r)
			return
		}
		// The visit is known before the link is read, so that no revocation can fall between the two.
		ctx, done := p.begin(r.Context(), token)
		defer done()
		link, err := p.Dir.Find(token)
		if err != nil {
			tellVisitor(w, err)
			return
		}
		ctx, cancel := context.WithDeadlineCause(ctx, link.ExpiresAt, errLinkGone())
		defer cancel()
		s.forward(w, r.WithContext(ctx), p.proxyFor(link))
	})
}

// proxyFor keeps the request's host, so that the addresses which a program builds lead back to the link.
func (p *Previews) proxyFor(link sandbox.Link) proxy {
	return proxy{
		to: sandbox.Endpoint{Task: link.Task, Port: link.Port}, fail: tellVisitor,
		rewrite: func(request *httputil.ProxyRequest) {
			request.SetXForwarded()
			header := request.Out.Header
			scheme, _, _ := strings.Cut(link.URL, ":")
			header.Set("X-Forwarded-Proto", scheme)
			if slices.ContainsFunc(header.Values("Authorization"), func(value string) bool { return checkKey(value, p.Key(), "") == nil }) {
				header.Del("Authorization")
			}
		},
		respond: func(header http.Header) {
			// The token is in the origin, which browsers otherwise tell every site that the page loads from.
			if header.Get("Referrer-Policy") != "no-referrer" {
				header.Set("Referrer-Policy", "same-origin")
			}
			for i, cookie := range header["Set-Cookie"] {
				header["Set-Cookie"][i] = withoutDomain(cookie)
			}
			// A path that starts with two slashes would be read as another host.
			if to, ok := localRedirect(header, link.Port); ok && !strings.HasPrefix(to.Path, "//") {
				header.Set("Location", to.String())
			}
		},
	}
}

// withoutDomain confines a cookie to its link's own host.
func withoutDomain(cookie string) string {
	parts := strings.Split(cookie, ";")
	attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
		name, _, _ := strings.Cut(attribute, "=")
		return strings.EqualFold(strings.TrimSpace(name), "domain")
	})
	return strings.Join(parts[:1+len(attributes)], ";")
}

// tellVisitor answers a person who has only the link, and so learns nothing of the profile, its paths or its settings.
func tellVisitor(w http.ResponseWriter, err error) {
	code := sandbox.CodeOf(err)
	text := "The sandbox cannot be reached just now (" + string(code) + "). Try again in a moment."
	switch code {
	case sandbox.CodeNotFound:
		text = "This link has expired or was revoked, or it is mistyped. Ask for a new one."
	case sandbox.CodePortClosed:
		text = "Nothing is listening on this link's port. Start the server in the sandbox, and reload this page."
	case sandbox.CodePortFailed:
		text = "The program on this link's port gave no answer in plain HTTP. Look at its output in the sandbox."
	default:
	}
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, text, statusOf(code))
}
