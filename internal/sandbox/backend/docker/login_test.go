package docker

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/registry"

	"hermes-supervisor/internal/testutil/check"
)

const password = "hunter2"

// loginBackend is a profile whose engine accepts one password, and quotes any other.
func loginBackend(t *testing.T, volume, profile string) *Backend {
	t.Setenv("DOCKER_CONFIG", "")
	t.Setenv("HOME", volume)
	b := New(Options{Volume: volume, Profile: profile, Home: filepath.Join(volume, profile)})
	check.Must(t, os.MkdirAll(b.opts.Home, 0o700))
	b.engine = fakeEngine(t, func(w http.ResponseWriter, r *http.Request) {
		var login registry.AuthConfig
		if json.NewDecoder(r.Body).Decode(&login) == nil && r.Method == http.MethodPost && login.Password != password {
			http.Error(w, "wrong password "+login.Password, http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, "{}")
	})
	return b
}

func writeLogins(t *testing.T, b *Backend, text string) {
	t.Helper()
	check.Must(t, os.MkdirAll(filepath.Dir(b.loginFiles()[0]), 0o700))
	check.Must(t, os.WriteFile(b.loginFiles()[0], []byte(text), 0o600))
}

func userAt(t *testing.T, b *Backend, domain string) string {
	t.Helper()
	login, err := registry.DecodeAuthConfig(b.findLogin(domain).auth)
	check.Must(t, err)
	return login.Username
}

func TestAProfilesOwnLoginWinsOnlyForItsRegistry(t *testing.T) {
	volume := t.TempDir()
	shared, coder := loginBackend(t, volume, ""), loginBackend(t, volume, "coder")
	var logins sync.WaitGroup
	for _, address := range []string{"https://Registry.invalid/v2/", "index.docker.io", "other.invalid:5000"} {
		logins.Go(func() { _, _ = shared.Login(t.Context(), address, "all", password) })
	}
	logins.Wait()
	saved, err := coder.Login(t.Context(), "registry.invalid", "kim", password)
	check.Must(t, err)
	info, err := os.Stat(saved.File)
	check.Must(t, err)
	check.Equal(t, info.Mode().Perm(), 0o600)
	check.Equal(t, userAt(t, coder, "registry.invalid")+userAt(t, coder, "docker.io")+userAt(t, coder, "other.invalid:5000"), "kimallall")
	check.Equal(t, userAt(t, coder, "other.invalid"), "")
	listed, err := coder.Logins()
	check.Must(t, err)
	check.Equal(t, len(listed), 3)
	check.Equal(t, listed[0], saved)

	for _, want := range []bool{true, false} {
		_, found, err := coder.Logout("REGISTRY.invalid")
		check.Must(t, err)
		check.Equal(t, found, want)
	}
	check.Equal(t, userAt(t, coder, "registry.invalid"), "all")
}

func TestALoginThatFailsSavesAndShowsNothing(t *testing.T) {
	b := loginBackend(t, t.TempDir(), "")
	for address, want := range map[string]string{
		"registry.invalid": "wrong password", "https://kim:s3cret@registry.invalid": "not a registry's address", "s3cret": "not a registry's address", "": "not a registry's address",
	} {
		_, err := b.Login(t.Context(), address, "kim", "s3cret")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") || exists(b.loginFiles()[0]) {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

func TestAFileThatGivesNoLoginSaysWhyAndALoginMendsIt(t *testing.T) {
	for text, want := range map[string]string{
		`{"auths": {"registry.invalid": {}}, "credsStore": "absent"}`: "docker-credential-absent",
		`{"credHelpers": {"registry.invalid": "absent"}}`:             "docker-credential-absent",
		"\ufeff{\r\n\"auths\": {\"registry.invalid\": {}}\r\n}\r\n":   "no password",
		`{"auths": null}`: "without a login",
		`{"auths": {"registry.invalid": {"auth": ` + password + `}}}`: "not in the form",
	} {
		b := loginBackend(t, t.TempDir(), "")
		writeLogins(t, b, text)
		got := fmt.Sprint(b.findLogin("registry.invalid"))
		check.Contains(t, got, want)
		_, err := b.Login(t.Context(), "registry.invalid", "kim", password)
		check.Equal(t, strings.Contains(fmt.Sprint(got, err), password), false)
		if want != "not in the form" {
			check.Equal(t, userAt(t, b, "registry.invalid"), "kim")
			continue
		}
		kept, _ := os.ReadFile(b.loginFiles()[0])
		check.Equal(t, err != nil && string(kept) == text, true)
	}
}
