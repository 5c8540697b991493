package dashboard

import (
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/dashboard/redact"
	"hermes-supervisor/internal/dotenv"
	"hermes-supervisor/internal/layout"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/settings"
)

// configLife is how long the names of the services' env files are trusted.
const configLife = 5 * time.Second

// vault knows which values a service's text must not show.
type vault struct {
	volume profiles.Volume
	common redact.Secrets

	mu     sync.Mutex
	config *config.Config
	readAt time.Time
	// lastGood keeps a file's secrets hidden while a typing error makes it unreadable.
	lastGood map[string]map[string]string
}

// secrets reads the files each time, so that a secret is hidden from the moment it is set.
func (v *vault) secrets(service string) redact.Secrets {
	profile, isGateway := layout.GatewayProfile(service)
	home := v.volume.At(profiles.Default)
	if isGateway {
		home = v.volume.At(profile)
	} else {
		profile = ""
	}
	secrets := v.common.WithFile(v.load(home.EnvFile())).WithFile(v.load(v.envFile(service, profile)))
	if terminal, err := settings.Load(home.Home); err == nil {
		secrets = secrets.With(slices.Collect(maps.Values(terminal.Forwarded))...)
	}
	return secrets
}

func (v *vault) load(path string) map[string]string {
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

func (v *vault) envFile(service, profile string) string {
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
		return ""
	}
	return v.config.EnvFile(service, profile)
}
