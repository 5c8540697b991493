package docker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/credentials"
	"github.com/docker/cli/cli/config/types"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/client"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/hostpath"
	"hermes-supervisor/internal/sys/safefile"
)

var _ driver.Registries = (*Backend)(nil)

// Docker Hub has one name in images, and another in a file of logins.
const (
	hubDomain = "docker.io"
	hubKey    = "https://index.docker.io/v1/"
)

// domainOf gives a registry's address, as typed or as saved, the form that it has in an image's name.
func domainOf(address string) string {
	domain := strings.ToLower(credentials.ConvertToHostname(strings.TrimSpace(address)))
	if domain == "index.docker.io" || domain == "registry-1.docker.io" {
		return hubDomain
	}
	return domain
}

func keyOf(domain string) string {
	if domain == hubDomain {
		return hubKey
	}
	return domain
}

// parseRegistry's error does not repeat the address, which may hold a password.
func parseRegistry(address string) (string, error) {
	domain := domainOf(address)
	if named, err := reference.ParseNormalizedNamed(domain + "/a/b"); err != nil || reference.Domain(named) != domain || strings.Contains(address, "@") {
		return "", errors.New("that is not a registry's address; give its host as an image's name has it, such as ghcr.io, registry.example.com:5000 or docker.io")
	}
	return domain, nil
}

// loginFiles lists where logins are looked for: in DOCKER_CONFIG, else in the profile, the user's
// home and the volume. Login writes the first.
func (b *Backend) loginFiles() []string {
	if dir := b.variable("DOCKER_CONFIG"); dir != "" {
		return []string{filepath.Join(dir, "config.json")}
	}
	var files []string
	for _, dir := range []string{b.opts.Home, cmp.Or(os.Getenv("HOME"), b.opts.Volume), b.opts.Volume} {
		if file := filepath.Join(dir, ".docker", "config.json"); !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}

// readLogins takes a missing file for an empty one.
func readLogins(path string) (*configfile.ConfigFile, error) {
	data, err := safefile.ReadText(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("uid %d may not read %s", os.Getuid(), path)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file := configfile.New(path)
	if file.LoadFromReader(bytes.NewReader(data)) != nil {
		return nil, fmt.Errorf("%s is not in the form that `docker login` writes", path) // The parser's error may quote a secret.
	}
	if file.AuthConfigs == nil {
		file.AuthConfigs = map[string]types.AuthConfig{}
	}
	return file, nil
}

// pullLogin is what a pull signs in with.
type pullLogin struct {
	// auth is the engine's header, and file where it came from. Both are empty without a login.
	auth, file string
	// problems say why a file that may hold the login gave none.
	problems []string
}

// findLogin returns the first login that one of the files has for a registry.
func (b *Backend) findLogin(domain string) (found pullLogin) {
	for _, path := range b.loginFiles() {
		auth, err := loginIn(path, keyOf(domain), b.mayRunHelpers(path))
		if err != nil {
			found.problems = append(found.problems, err.Error())
		} else if auth != "" {
			return pullLogin{auth: auth, file: path}
		}
	}
	return found
}

// mayRunHelpers is false for a file that an isolated agent can write: a helper's name chooses a program to run.
func (b *Backend) mayRunHelpers(path string) bool {
	return !isIsolated() || filepath.IsAbs(path) && !hostpath.Within(filepath.Clean(b.opts.Volume), path) && !hostpath.Within(filepath.Clean(b.opts.Home), path)
}

func loginIn(path, key string, helpers bool) (string, error) {
	file, err := readLogins(path)
	if err != nil {
		return "", err
	}
	if !helpers && (file.CredentialsStore != "" || len(file.CredentialHelpers) > 0) {
		if _, saved := file.AuthConfigs[key]; !saved {
			return "", fmt.Errorf("%s names a credential helper, and isolation runs none from a file on the data volume", path)
		}
		file.CredentialsStore, file.CredentialHelpers = "", nil
	}
	login, err := file.GetAuthConfig(key)
	_, listed := file.AuthConfigs[key]
	switch {
	case err != nil: // The error quotes the helper's output, which may hold a secret.
		return "", fmt.Errorf("%s leaves its passwords to docker-credential-%s, which is missing here or failed", path, cmp.Or(file.CredentialHelpers[key], file.CredentialsStore))
	case login.Password+login.IdentityToken+login.RegistryToken != "":
		return registry.EncodeAuthConfig(registry.AuthConfig{
			Username: login.Username, Password: login.Password, ServerAddress: key,
			IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
		})
	case listed:
		return "", fmt.Errorf("%s names the registry, but has no password for it", path)
	}
	return "", nil
}

// String says how a pull signed in, or why it did not.
func (l pullLogin) String() string {
	switch {
	case l.file != "":
		return "with the login in " + l.file
	case len(l.problems) > 0:
		return "without a login, because " + strings.Join(l.problems, ", and ")
	}
	return "without a login"
}

// Login implements driver.Registries.
func (b *Backend) Login(ctx context.Context, address, user, password string) (driver.Login, error) {
	domain, err := parseRegistry(address)
	if err != nil {
		return driver.Login{}, err
	}
	key := keyOf(domain)
	reply, err := call(ctx, b.engine, changeTimeout, func(ctx context.Context, c *client.Client) (registry.AuthenticateOKBody, error) {
		return c.RegistryLogin(ctx, registry.AuthConfig{Username: user, Password: password, ServerAddress: key})
	})
	if unanswered(err) {
		return driver.Login{}, err
	} else if err != nil {
		return driver.Login{}, fmt.Errorf("cannot log in to %s, so nothing was saved: %s; check the user, the password and the engine's network",
			domain, strings.ReplaceAll(reason(err), password, "***"))
	}
	login := types.AuthConfig{Username: user, Password: password}
	if reply.IdentityToken != "" {
		login.Password, login.IdentityToken = "", reply.IdentityToken
	}
	path := b.loginFiles()[0]
	return driver.Login{Registry: domain, User: user, File: path}, editLogins(path, func(file *configfile.ConfigFile) {
		forgetLogin(file, domain)
		file.AuthConfigs[key] = login
		if file.CredentialsStore != "" { // An empty helper's name exempts one registry from the store.
			helpers := map[string]string{key: ""}
			maps.Copy(helpers, file.CredentialHelpers)
			file.CredentialHelpers = helpers
		}
	})
}

// Logout implements driver.Registries.
func (b *Backend) Logout(address string) (login driver.Login, found bool, err error) {
	login.File = b.loginFiles()[0]
	if login.Registry, err = parseRegistry(address); err != nil {
		return login, false, err
	}
	if file, err := readLogins(login.File); err != nil || !forgetLogin(file, login.Registry) {
		return login, false, err
	}
	return login, true, editLogins(login.File, func(file *configfile.ConfigFile) { forgetLogin(file, login.Registry) })
}

// forgetLogin removes a registry under each of its spellings.
func forgetLogin(file *configfile.ConfigFile, domain string) (found bool) {
	before := len(file.AuthConfigs) + len(file.CredentialHelpers)
	maps.DeleteFunc(file.AuthConfigs, func(key string, _ types.AuthConfig) bool { return domainOf(key) == domain })
	maps.DeleteFunc(file.CredentialHelpers, func(key, _ string) bool { return domainOf(key) == domain })
	return len(file.AuthConfigs)+len(file.CredentialHelpers) < before
}

// editLogins holds a lock on the file's folder, so that two logins at once are both kept.
func editLogins(path string, edit func(*configfile.ConfigFile)) (err error) {
	folder := filepath.Dir(path)
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot save the logins: %w; remove %s, or mend it and give it to uid %d", err, folder, os.Getuid())
		}
	}()
	if err := safefile.MakeDirs(folder); err != nil {
		return err
	}
	lock, err := safefile.OpenFile(folder, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer lock.Close()
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX) // A file system without locks still gets a whole file.
	file, err := readLogins(path)
	if err != nil {
		return err
	}
	edit(file)
	var text bytes.Buffer
	if err := file.SaveToWriter(&text); err != nil {
		return err
	}
	return safefile.Write(path, text.Bytes(), 0o600)
}

// Logins implements driver.Registries.
func (b *Backend) Logins() ([]driver.Login, error) {
	logins := []driver.Login{}
	for _, path := range b.loginFiles() {
		file, err := readLogins(path)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Concat(slices.Sorted(maps.Keys(file.AuthConfigs)), slices.Sorted(maps.Keys(file.CredentialHelpers))) {
			if !slices.ContainsFunc(logins, func(l driver.Login) bool { return l.Registry == domainOf(key) }) {
				logins = append(logins, driver.Login{Registry: domainOf(key), User: file.AuthConfigs[key].Username, File: path})
			}
		}
	}
	return logins, nil
}
