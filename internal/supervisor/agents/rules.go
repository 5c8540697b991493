package agents

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
)

// rules returns what the agent with this profile and gid may reach.
func (s *site) rules(profile string, gid int) ([]confine.Rule, error) {
	home, err := s.home(profile)
	if err != nil {
		return nil, err
	}
	mounts, err := readMounts()
	if err != nil {
		return nil, err
	}
	run := paths.RunDir(resolve(string(s.run)))
	closed := mounts.withAliases(expand(slices.Concat(s.Keys, s.Logins, []string{string(run)})))
	// A link in the run folder may lead to the servers' sockets.
	closed = append(closed, resolve(run.Gateways()))
	rules := []confine.Rule{
		{Path: run.Isolation(), Access: confine.List | confine.Read},
		{Path: filepath.Dir(policy.DefaultsFile(run)), Access: confine.Read},
		{Path: run.Site(), Access: confine.Read},
		{Path: run.Identity(), Access: confine.Read},
	}
	if home != "" {
		rules = append(rules, confine.Rule{Path: home, Access: confine.All})
	}
	if profile == profiles.Default {
		for _, dir := range s.sharedFolders(mounts) {
			rules = append(rules, confine.Rule{Path: dir, Access: confine.All, Except: closed})
		}
		return append(rules,
			confine.Rule{Path: "/", Access: confine.List},
			confine.Rule{Path: "/", Access: confine.Read, Except: closed},
			confine.Rule{Path: run.Pins(), Access: confine.Read},
		), nil
	}
	homes, err := s.linkedHomes(mounts)
	if err != nil {
		return nil, err
	}
	others := mounts.withAliases(expand(append(homes, s.DataDir, run.AgentTemps(), "/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue")))
	closed = slices.Concat(closed, others, mounts.withAliases(expand(s.Private)))
	return append(rules,
		confine.Rule{Path: "/", Access: confine.List, Except: others},
		confine.Rule{Path: "/", Access: confine.Read, Except: closed},
		confine.Rule{Path: "/dev", Access: confine.All, Except: closed},
		confine.Rule{Path: run.AgentTemp(gid), Access: confine.All},
		confine.Rule{Path: filepath.Join(run.Pins(), profile), Access: confine.Read},
		confine.Rule{Path: paths.GatewayLogs(resolve(s.DataDir), profile), Access: confine.List | confine.Read},
	), nil
}

// sharedFolders returns where the default profile's agents may write. The rest of the image is left out even where
// the service user owns it, because root and the sandbox servers run its programs.
func (s *site) sharedFolders(mounts mountTable) []string {
	dirs := expand([]string{s.DataDir, "/tmp", "/var", "/run", "/dev"})
	for _, m := range mounts {
		if m.Mountpoint != "/" && !inAny(m.Mountpoint, []string{"/proc", "/sys", "/etc"}) {
			dirs = append(dirs, m.Mountpoint)
		}
	}
	return dirs
}

// linkedHomes lists the profiles that may be outside the volume.
func (s *site) linkedHomes(mounts mountTable) ([]string, error) {
	homes := []string{s.volume().Dir()}
	// An agent can change the folder's mode, so one that cannot be listed must not pass for empty.
	entries, err := os.ReadDir(s.volume().Dir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot list the profiles that the agent is kept from: %w; give that folder mode 0755", err)
	}
	shared := s.sharedFolders(mounts)
	for _, entry := range entries {
		if home := filepath.Join(s.volume().Dir(), entry.Name()); entry.Type() == fs.ModeSymlink && inAny(resolve(home), shared) {
			homes = append(homes, home)
		}
	}
	return homes, nil
}
