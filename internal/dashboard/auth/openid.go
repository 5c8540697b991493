package auth

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"hermes-supervisor/internal/text/truncate"
)

const (
	callbackPath = "/oidc-callback"
	// attemptCookie holds the PKCE verifier. State and nonce are derived from it, so that an unfinished
	// sign-in costs the server no memory and can be finished only in the browser that began it.
	attemptCookie   = "hermes_attempt"
	attemptLifetime = 10 * time.Minute
	issuerTimeout   = 15 * time.Second
)

// client discovers the issuer at the first sign-in, so that the dashboard can start while the issuer is down.
func (g *Guard) client(ctx context.Context, r *http.Request) (*oidc.Provider, *oauth2.Config, error) {
	o, provider := g.settings.OpenID, g.issuer.Load()
	if provider == nil {
		var err error
		if provider, err = oidc.NewProvider(oidc.ClientContext(ctx, &http.Client{Timeout: issuerTimeout}), o.Issuer); err != nil {
			return nil, nil, fmt.Errorf("cannot use the issuer in %sOAUTH_ISSUER: %w", prefix, err)
		}
		g.issuer.Store(provider)
	}
	return provider, &oauth2.Config{
		ClientID: o.ClientID, ClientSecret: o.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: g.address(r) + callbackPath, Scopes: []string{oidc.ScopeOpenID, "email"},
	}, nil
}

func derive(verifier, purpose string) string {
	sum := sha256.Sum256([]byte(purpose + " " + verifier))
	return hex.EncodeToString(sum[:16])
}

func (g *Guard) startOpenID(w http.ResponseWriter, r *http.Request) {
	_, client, err := g.client(r.Context(), r)
	if err != nil {
		g.log.Error().Err(err).Msg("cannot start a sign-in")
		g.showForm(w, r, http.StatusBadGateway, "The identity provider cannot be used now. For the reason: hermesctl logs --service dashboard")
		return
	}
	verifier := oauth2.GenerateVerifier()
	g.setCookie(w, r, attemptCookie, verifier, attemptLifetime)
	redirect(w, client.AuthCodeURL(derive(verifier, "state"), oidc.Nonce(derive(verifier, "nonce")), oauth2.S256ChallengeOption(verifier)))
}

func (g *Guard) finishOpenID(w http.ResponseWriter, r *http.Request) {
	verifier, answer := g.cookieValue(r, attemptCookie), r.URL.Query()
	r.URL.RawQuery = "" // The issuer's parameters must not be carried on to the next page.
	if verifier == "" || answer.Get("state") != derive(verifier, "state") {
		g.showForm(w, r, http.StatusBadRequest, "That sign-in has expired, or was begun in another browser. Try again.")
		return
	}
	g.setCookie(w, r, attemptCookie, "", -time.Second)
	if refusal := answer.Get("error"); refusal != "" {
		g.showForm(w, r, http.StatusForbidden, fmt.Sprintf("The identity provider refused: %.80s.", refusal))
		return
	}
	email, err := g.identify(r, answer.Get("code"), verifier)
	switch {
	case err != nil:
		g.log.Warn().Str("from", r.RemoteAddr).Str("error", truncate.First(err.Error(), 500)).Msg("sign-in failed")
		g.showForm(w, r, http.StatusForbidden, "The identity provider's answer was not accepted. For the reason: hermesctl logs --service dashboard")
	case !slices.ContainsFunc(g.settings.OpenID.Allow, func(allowed string) bool { return sameAddress(allowed, email) }):
		g.log.Warn().Str("from", r.RemoteAddr).Str("user", email).Msg("not in " + prefix + "OAUTH_ALLOW")
		g.showForm(w, r, http.StatusForbidden, email+" may not use this dashboard. Its operator can add you to "+prefix+"OAUTH_ALLOW.")
	default:
		g.signIn(w, r, email, "")
	}
}

// sameAddress ignores case. Comparing lengths rejects non-ASCII letters that fold to ASCII, such as the
// Kelvin sign.
func sameAddress(a, b string) bool { return len(a) == len(b) && strings.EqualFold(a, b) }

// identify exchanges an authorization code for the e-mail address of the person who signed in.
func (g *Guard) identify(r *http.Request, code, verifier string) (email string, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), issuerTimeout)
	defer cancel()
	provider, client, err := g.client(ctx, r)
	if err != nil {
		return "", err
	}
	token, err := client.Exchange(ctx, code, oauth2.VerifierOption(verifier))
	if err != nil {
		return "", err
	}
	signed, _ := token.Extra("id_token").(string)
	id, err := provider.Verifier(&oidc.Config{ClientID: client.ClientID}).Verify(ctx, signed)
	if err != nil {
		return "", err
	}
	if id.Nonce != derive(verifier, "nonce") {
		return "", errors.New("the ID token belongs to another sign-in")
	}
	var who claims
	if err := id.Claims(&who); err != nil || who.Email != "" {
		return who.address(err)
	}
	// Some issuers keep the address out of the ID token.
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil {
		return "", fmt.Errorf("the ID token has no e-mail address, and asking for it failed: %w", err)
	}
	if info.Subject != id.Subject {
		return "", errors.New("the issuer described someone else")
	}
	err = info.Claims(&who)
	return who.address(err)
}

type claims struct {
	Email      string     `json:"email"`
	Unverified unverified `json:"email_verified"`
}

// unverified is true if email_verified is present and is not true or "true". Some issuers omit the claim.
type unverified bool

func (u *unverified) UnmarshalJSON(value []byte) error {
	*u = strings.Trim(string(value), `"`) != "true"
	return nil
}

func (c claims) address(readErr error) (string, error) {
	switch {
	case readErr != nil:
		return "", readErr
	case c.Email == "":
		return "", errors.New("the issuer gave no e-mail address; allow this client the email scope")
	case bool(c.Unverified):
		return "", fmt.Errorf("the issuer has not verified %s; have it send email_verified: true (Authentik needs a scope mapping for that)", c.Email)
	}
	return c.Email, nil
}
