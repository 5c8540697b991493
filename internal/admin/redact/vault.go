package redact

import (
	"os"
	"sync"
	"time"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/dotenv"
)

// configLife is how long one reading of the supervisor's configuration is used.
const configLife = 5 * time.Second

// Vault knows which values a service's text must not show.
type Vault struct {
	// Common are hidden in every text.
	Common Secrets
	volume profiles.Volume

	mu     sync.Mutex
	config *config.Config
	readAt time.Time
	// lastGood keeps a file's secrets hidden while a typing error makes it unreadable.
	lastGood        map[string]map[string]string
	lastGoodSandbox map[string][]string
}

// NewVault returns a vault for the services on a volume. It hides these too, and the secrets in our environment.
func NewVault(volume profiles.Volume, secrets ...string) *Vault {
	return &Vault{
		Common: Secrets{}.WithEnviron(os.Environ()).With(secrets...), volume: volume,
		lastGood: map[string]map[string]string{}, lastGoodSandbox: map[string][]string{},
	}
}

// Secrets reads the files each time, so that a secret is hidden from the moment it is set.
func (v *Vault) Secrets(service string) Secrets {
	profile, isGateway := paths.GatewayProfile(service)
	if !isGateway {
		profile, isGateway = paths.SandboxProfile(service) // It has the gateway's secrets.
	}
	home := v.volume.At(profiles.Default)
	if isGateway {
		home = v.volume.At(profile)
	} else {
		profile = ""
	}
	env, file := v.environment(service, profile)
	secrets := v.Common.WithEnviron(env).WithFile(v.load(home.EnvFile())).WithFile(v.load(file))
	return secrets.With(v.sandboxSecrets(home.Home)...)
}

// sandboxSecrets lists the secret values that a profile's commands get or use.
func (v *Vault) sandboxSecrets(home string) []string {
	terminal, err := settings.LoadPartly(home)
	values := terminal.SecretValues()
	for name, value := range terminal.Env {
		values = append(values, secretsIn(name, value)...)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil {
		return append(values, v.lastGoodSandbox[home]...)
	}
	v.lastGoodSandbox[home] = values
	return values
}

func (v *Vault) load(path string) map[string]string {
	if path == "" {
		return nil
	}
	values, err := dotenv.Load(path)
	v.mu.Lock()
	defer v.mu.Unlock()
	if err == nil {
		v.lastGood[path] = values
	}
	return v.lastGood[path]
}

func (v *Vault) environment(service, profile string) (env []string, file string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.readAt) > configLife {
		v.readAt = time.Now()
		path, required := config.Path()
		// After an invalid edit the supervisor keeps the old configuration, and so do we.
		if sources, err := config.Read(path, required, config.Plainly); err == nil {
			if c, err := config.Parse(sources, os.Getenv); err == nil {
				v.config = c
			}
		}
	}
	if v.config == nil {
		return nil, ""
	}
	return v.config.Environment(service, profile)
}
