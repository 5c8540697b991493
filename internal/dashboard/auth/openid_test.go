package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"golang.org/x/oauth2"
)

// testIssuer is an OpenID Connect issuer on loopback, which serves one sign-in at a time.
type testIssuer struct {
	*httptest.Server
	// signer signs the ID tokens. edit changes their claims first.
	signer *ecdsa.PrivateKey
	edit   *strings.Replacer
	// asked is the query of the browser's authorization request.
	asked url.Values
}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func newIssuer(t *testing.T, edits ...string) (*testIssuer, *Guard) {
	t.Helper()
	mux := http.NewServeMux()
	i := &testIssuer{Server: httptest.NewServer(mux), signer: newKey(t), edit: strings.NewReplacer(edits...)}
	t.Cleanup(i.Close)
	mux.Handle("/keys", &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: i.signer.Public(), KeyID: "k", Algorithm: oidc.ES256}}})
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer": "%[1]s", "authorization_endpoint": "%[1]s/auth", "token_endpoint": "%[1]s/token", "jwks_uri": "%[1]s/keys",
			"userinfo_endpoint": "%[1]s/me", "id_token_signing_alg_values_supported": ["ES256"]}`, i.URL)
	})
	mux.HandleFunc("/me", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"sub": "1", "email": "bo@example.com"}`)
	})
	mux.HandleFunc("/token", i.token)
	return i, newGuard(t, "OAUTH_ISSUER="+i.URL, "OAUTH_CLIENT_ID=hermes", "OAUTH_CLIENT_SECRET=shh", "OAUTH_ALLOW=kim@example.com, bo@example.com")
}

func (i *testIssuer) token(w http.ResponseWriter, r *http.Request) {
	_, secret, _ := r.BasicAuth()
	if secret != "shh" || r.FormValue("code") != "c0de" || r.FormValue("redirect_uri") != "http://localhost:9119/oidc-callback" ||
		oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != i.asked.Get("code_challenge") {
		http.Error(w, "invalid_grant", http.StatusBadRequest)
		return
	}
	claims := fmt.Sprintf(`{"iss": %q, "aud": "hermes", "sub": "1", "exp": %d, "nonce": %q, "email": "Kim@example.com", "email_verified": true}`,
		i.URL, time.Now().Add(time.Hour).Unix(), i.asked.Get("nonce"))
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"access_token": "a", "token_type": "Bearer", "id_token": %q}`, oidctest.SignIDToken(i.signer, "k", oidc.ES256, i.edit.Replace(claims)))
}

// begin returns the request with which the issuer sends the browser back, and that browser's cookie.
func (i *testIssuer) begin(t *testing.T, g *Guard) (callback, attempt string) {
	t.Helper()
	w := ask(g, "GET /oidc-start")
	to, err := url.Parse(w.Header().Get("Location"))
	if err != nil || !strings.HasPrefix(to.String(), i.URL+"/auth?") {
		t.Fatalf("sent to %v, %v", to, err)
	}
	i.asked = to.Query()
	return "GET /oidc-callback?code=c0de&state=" + i.asked.Get("state"), cookie(t, w)
}

func TestOpenIDAdmitsAListedAddress(t *testing.T) {
	for name, c := range map[string]struct{ old, new, user string }{
		"in any case":            {user: "Kim@example.com"},
		"verified as a string":   {"true", `"true"`, "Kim@example.com"},
		"known only to userinfo": {`"email"`, `"other"`, "bo@example.com"},
	} {
		t.Run(name, func(t *testing.T) {
			issuer, g := newIssuer(t, c.old, c.new)
			want(t, ask(g, "GET /login"), http.StatusOK, "oidc-start")
			callback, attempt := issuer.begin(t, g)
			want(t, ask(g, "GET /", cookie(t, ask(g, callback, attempt))), http.StatusOK, "inside / as "+c.user)
		})
	}
}

func TestOpenIDRefusesATokenThatIsNotRight(t *testing.T) {
	for name, edits := range map[string][]string{
		"an unlisted address":     {"Kim@", "eve@"},
		"a look-alike address":    {"Kim@", "\u212aim@"},
		"an unverified address":   {"true", "false"},
		"another client":          {`"hermes"`, `"other"`},
		"another issuer":          {"http://", "https://"},
		"another sign-in":         {`"nonce": "`, `"nonce": "x`},
		"expired":                 {`"exp": `, `"exp": 1, "was": `},
		"someone else's userinfo": {`"email"`, `"other"`, `"sub": "1"`, `"sub": "2"`},
		"another key":             nil,
	} {
		t.Run(name, func(t *testing.T) {
			issuer, g := newIssuer(t, edits...)
			if edits == nil {
				issuer.signer = newKey(t)
			}
			callback, attempt := issuer.begin(t, g)
			w := ask(g, callback, attempt)
			want(t, w, http.StatusForbidden, `role="alert"`)
			if len(g.sessions.open) != 0 {
				t.Error("a session was started")
			}
		})
	}
}

func TestOpenIDIsFinishedOnlyInTheBrowserThatBeganIt(t *testing.T) {
	issuer, g := newIssuer(t)
	_, otherBrowser := issuer.begin(t, g)
	callback, _ := issuer.begin(t, g)
	want(t, ask(g, callback), http.StatusBadRequest, "another browser")
	want(t, ask(g, callback, otherBrowser), http.StatusBadRequest, "another browser")
}

func TestOpenIDAloneTakesNoPasswordAndStaysShutWhileTheIssuerIsDown(t *testing.T) {
	issuer, g := newIssuer(t)
	issuer.Close()
	want(t, ask(g, "GET /oidc-start"), http.StatusBadGateway, "cannot be used now")
	want(t, ask(g, "POST /login password="), http.StatusUnauthorized, "Sign in")
	want(t, ask(g, "GET /metrics", "Authorization: Basic Og=="), http.StatusUnauthorized, "Sign in")
}
