package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/remote/frame"
)

// RequireKey protects a network listener: every route but /health needs the bearer token that key
// returns. The error for a wrong token names variable, the setting that holds the key.
func RequireKey(variable string, key func() string, next http.Handler) http.Handler {
	return handler(func(w http.ResponseWriter, r *http.Request) error {
		if r.URL.Path != healthPath {
			if err := checkKey(r.Header.Get("Authorization"), key(), variable); err != nil {
				w.Header().Set("WWW-Authenticate", `Bearer realm="hermes"`)
				return err
			}
		}
		// The attach route is for local clients only: it can also list other profiles' sandboxes,
		// and run the reaper.
		if r.URL.Path == frame.Path {
			return errLocalOnly()
		}
		next.ServeHTTP(w, r)
		return nil
	})
}

func errLocalOnly() error {
	return sandbox.Errorf(CodeNoRoute, "%s is served on the gateway's unix socket only; use /v1/exec", frame.Path)
}

func checkKey(authorization, key, variable string) error {
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return sandbox.Errorf(CodeUnauthorized, "this route needs the header \"Authorization: Bearer KEY\", with the profile's %s", variable)
	}
	// Compare hashes, which have a fixed length, so that timing does not reveal the key's length.
	given, wanted := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(key))
	if subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 || key == "" {
		return sandbox.Errorf(CodeUnauthorized, "the key is wrong; send the profile's %s", variable)
	}
	return nil
}
