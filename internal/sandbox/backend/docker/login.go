package docker

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/docker/api/types/registry"

	"hermes-supervisor/internal/sys/safefile"
)

// credentialsFile is where `docker login` would have written: in DOCKER_CONFIG, else in the first
// .docker folder of the profile, the user's home and the volume.
func (b *Backend) credentialsFile() string {
	if dir := b.variable("DOCKER_CONFIG"); dir != "" {
		return filepath.Join(dir, "config.json")
	}
	var file string
	for _, dir := range []string{b.opts.Home, cmp.Or(os.Getenv("HOME"), b.opts.Volume), b.opts.Volume} {
		file = filepath.Join(dir, ".docker", "config.json")
		if _, err := os.Stat(file); err == nil {
			break
		}
	}
	return file
}

func (b *Backend) credentials(domain string) (string, error) {
	file := configfile.New(b.credentialsFile())
	data, err := safefile.ReadText(file.Filename)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	if file.LoadFromReader(bytes.NewReader(data)) != nil {
		return "", errors.New("it is not in the form that `docker login` writes") // The parser's error may quote a secret.
	}
	if domain == "docker.io" {
		domain = "https://index.docker.io/v1/"
	}
	login, err := file.GetAuthConfig(domain)
	if err != nil {
		return "", err
	}
	return registry.EncodeAuthConfig(registry.AuthConfig{
		Username: login.Username, Password: login.Password, ServerAddress: domain,
		IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
	})
}
