// Package auditlog ties the audit record to a profile: its folder, settings and secrets, and how the
// CLI and the dashboard put a record into words.
package auditlog

import (
	"context"
	"syscall"
	"time"

	"hermes-supervisor/internal/admin/redact"
	"hermes-supervisor/internal/gateway/httpapi"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/audit"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/paths"
)

const (
	// policyLife bounds how long a change goes unseen that is in neither of the profile's two files.
	policyLife = 30 * time.Second
	// clockTick is how far apart two edits must be for a file's times to tell them apart.
	clockTick  = 50 * time.Millisecond
	askTimeout = time.Second
)

// Dir returns the folder of a profile's record.
func Dir(volume profiles.Volume, profile string) string {
	return paths.AuditLogs(string(volume), profile)
}

// Off reports whether a profile's settings turn the record off.
func Off(profile profiles.Profile) bool {
	s, err := settings.Load(profile.Home)
	return err == nil && s.AuditDays == 0
}

// Unsaved returns how many lost lines only the profile's sandbox server knows of. Without a server there are none.
func Unsaved(ctx context.Context, profile profiles.Profile) int64 {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	stats, _ := httpapi.FetchStats(ctx, paths.FindRunDir().GatewaySocket(profile.Name))
	return stats.Audit.Unsaved
}

// Open returns a profile's log, which must be closed. It tells warn when records begin to be lost.
func Open(volume profiles.Volume, profile profiles.Profile, warn func(error)) *audit.Log {
	source := newPolicySource(volume, profile)
	return audit.Open(audit.Options{Dir: Dir(volume, profile.Name), Home: profile.Home, Policy: source.policy, Warn: warn})
}

// policySource reads the settings and the secrets again when their files have changed.
type policySource struct {
	profile profiles.Profile
	vault   *redact.Vault

	current audit.Policy
	// secrets only grows: a command may end after its secret was replaced.
	secrets redact.Secrets
	read    [2]version
	expires time.Time
}

func newPolicySource(volume profiles.Volume, profile profiles.Profile) *policySource {
	return &policySource{profile: profile, vault: redact.NewVault(volume)}
}

// version changes when a file does.
type version struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

func versionOf(path string) version {
	var stat syscall.Stat_t
	_ = syscall.Stat(path, &stat) // A missing file has the zero version.
	return version{stat.Ino, stat.Size, stat.Ctim}
}

func (p *policySource) policy() audit.Policy {
	now := time.Now()
	files := [2]version{versionOf(p.profile.ConfigFile()), versionOf(p.profile.EnvFile())}
	if files == p.read && now.Before(p.expires) {
		return p.current
	}
	p.read, p.expires = files, now.Add(policyLife)
	for _, file := range files {
		if now.Sub(time.Unix(file.changed.Unix())).Abs() < clockTick {
			p.expires = now
		}
	}
	// Settings with a mistake may hide longer limits than the defaults, so nothing is removed by them.
	p.current = audit.Policy{Off: p.current.Off, Masker: p.masker}
	if s, err := settings.Load(p.profile.Home); err == nil {
		p.current.Off, p.current.MaxAge, p.current.MaxBytes = s.AuditDays == 0, time.Duration(s.AuditDays)*24*time.Hour, s.AuditMaxSize
		p.current.Isolated = s.Policy != nil
	}
	p.secrets = p.secrets.Join(p.vault.Secrets(paths.GatewayService(p.profile.Name)))
	return p.current
}

func (p *policySource) masker(env []string) func(string) string {
	if len(env) == 0 {
		return p.secrets.Hide
	}
	return p.secrets.WithEnviron(env).Hide
}
