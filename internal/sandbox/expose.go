package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// Limits on links.
const (
	DefaultLinkLife = time.Hour
	MaxLinkLife     = 30 * 24 * time.Hour
	MaxLinks        = 256

	// tokenLength gives a token 130 random bits.
	tokenLength = 26
	// startupTime is how long Expose waits for a server that has only just been started.
	startupTime, startupPoll = 2 * time.Second, 100 * time.Millisecond
)

// Link lets a browser reach a port with no key. Its Token and URL are secrets.
type Link struct {
	Token     string    `json:"token"`
	URL       string    `json:"url"`
	Task      string    `json:"task"`
	Port      int       `json:"port"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

// LinkFilter selects the link with a token, whatever its task; or else a task's links to a port; or all of a task's.
type LinkFilter struct {
	Token string `json:"token,omitempty"`
	Task  string `json:"task,omitempty"`
	Port  int    `json:"port,omitempty"`
	All   bool   `json:"all,omitempty"`
}

// ParseLinkFilter reads a port, a link or a link's token.
func ParseLinkFilter(task, text string) (LinkFilter, error) {
	host := strings.TrimSpace(text)
	if _, rest, found := strings.Cut(host, "://"); found {
		host = rest
	}
	if token, ok := TokenOf(host); ok {
		return LinkFilter{Token: token}, nil
	}
	port, err := ParsePort(text)
	if err != nil {
		// The text is not repeated: it may be a link with one slip in it.
		return LinkFilter{}, Errorf(CodeInvalid, "that is neither a port (1 to 65535) nor a link; `hermes sandbox links` lists the links")
	}
	return LinkFilter{Task: task, Port: port}, nil
}

// TokenOf returns the first label of a host's name, if that has the form of a link's token.
func TokenOf(host string) (token string, ok bool) {
	token, _, _ = strings.Cut(host, ".")
	token = strings.ToLower(token)
	return token, len(token) == tokenLength && strings.Trim(token, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

func (f LinkFilter) matches(link Link) bool {
	if f.Token != "" {
		return link.Token == f.Token
	}
	return link.Task == cmp.Or(f.Task, DefaultTask) && (f.All || link.Port == f.Port)
}

func (f LinkFilter) errNone() error {
	what := fmt.Sprintf("task %q has no link to port %d", cmp.Or(f.Task, DefaultTask), f.Port)
	if f.Token != "" {
		what = "that link has expired, was revoked, or is another profile's"
	} else if f.All {
		what = fmt.Sprintf("task %q has no links", cmp.Or(f.Task, DefaultTask))
	}
	return Errorf(CodeNotFound, "%s, so nothing was revoked; `hermes sandbox links` lists those of every task", what)
}

// Expose implements Service.
func (p *Pool) Expose(ctx context.Context, to Endpoint, life time.Duration) (Link, error) {
	if life = cmp.Or(life, DefaultLinkLife); life < time.Second || life > MaxLinkLife {
		return Link{}, Errorf(CodeInvalid, "a link lasts from a second to %d days", MaxLinkLife/(24*time.Hour))
	}
	if err := to.check(); err != nil {
		return Link{}, err
	}
	s, _, err := p.load()
	if err != nil {
		return Link{}, err
	}
	if p.config.Hooks.Listener == nil {
		return Link{}, Errorf(CodeNoListener, "links are served by the profile's gateway, which is not running; start it with: hermes gateway start")
	}
	address, err := p.config.Hooks.Listener()
	if err != nil {
		return Link{}, err
	}
	if err := p.awaitPort(ctx, to); err != nil {
		return Link{}, err
	}
	_, ownPort, _ := net.SplitHostPort(address) // A listener's address always has one.
	token, now := strings.ToLower(rand.Text()[:tokenLength]), time.Now().UTC().Truncate(time.Millisecond)
	link := Link{
		Token: token, URL: s.PreviewURL(token, ownPort), Task: cmp.Or(to.Task, DefaultTask), Port: to.Port, CreatedAt: now, ExpiresAt: now.Add(life),
	}
	if err := p.config.LinkDir.add(link); err != nil {
		return Link{}, coded(err)
	}
	return link, nil
}

func (p *Pool) awaitPort(ctx context.Context, to Endpoint) error {
	for deadline := time.Now().Add(startupTime); ; {
		ports, err := p.Ports(ctx, to.Task)
		if err != nil || slices.ContainsFunc(ports, func(port Port) bool { return port.Port == to.Port }) {
			return err
		}
		if time.Now().After(deadline) {
			return to.errClosed()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(startupPoll):
		}
	}
}

// Links implements Service.
func (p *Pool) Links(context.Context) ([]Link, error) {
	links, err := p.config.LinkDir.read()
	return links, coded(err)
}

// Unexpose implements Service. It reads no settings and asks no sandbox, so that no fault of theirs keeps a link alive.
func (p *Pool) Unexpose(_ context.Context, which LinkFilter) ([]Link, error) {
	revoked, err := p.revoke(which)
	if err == nil && len(revoked) == 0 {
		return nil, which.errNone()
	}
	return revoked, err
}

func (p *Pool) revoke(which LinkFilter) ([]Link, error) {
	revoked, err := p.config.LinkDir.remove(which)
	if p.config.Hooks.Revoked != nil {
		for _, link := range revoked {
			p.config.Hooks.Revoked(link)
		}
	}
	return revoked, coded(err)
}
