package agents

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/confine/landlock"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
)

// rules returns what the agent with this profile and gid may reach.
func (s *site) rules(profile string, gid int) ([]landlock.Rule, error) {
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
	rules := []landlock.Rule{
		{Path: run.Isolation(), Access: landlock.List | landlock.Read},
		{Path: filepath.Dir(policy.DefaultsFile(run)), Access: landlock.Read},
		{Path: run.Site(), Access: landlock.Read},
		{Path: run.Identity(), Access: landlock.Read},
	}
	if home != "" {
		rules = append(rules, landlock.Rule{Path: home, Access: landlock.All})
	}
	if profile == profiles.Default {
		for _, dir := range s.sharedFolders(mounts) {
			rules = append(rules, landlock.Rule{Path: dir, Access: landlock.All, Except: closed})
		}
		return append(rules,
			landlock.Rule{Path: "/", Access: landlock.List},
			landlock.Rule{Path: "/", Access: landlock.Read, Except: closed},
			landlock.Rule{Path: run.Pins(), Access: landlock.Read},
		), nil
	}
	homes, err := s.linkedHomes(mounts)
	if err != nil {
		return nil, err
	}
	others := mounts.withAliases(expand(append(homes, s.DataDir, run.AgentTemps(), "/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue")))
	closed = slices.Concat(closed, others, mounts.withAliases(expand(s.Private)))
	return append(rules,
		landlock.Rule{Path: "/", Access: landlock.List, Except: others},
		landlock.Rule{Path: "/", Access: landlock.Read, Except: closed},
		landlock.Rule{Path: "/dev", Access: landlock.All, Except: closed},
		landlock.Rule{Path: run.AgentTemp(gid), Access: landlock.All},
		landlock.Rule{Path: filepath.Join(run.Pins(), profile), Access: landlock.Read},
		landlock.Rule{Path: paths.GatewayLogs(resolve(s.DataDir), profile), Access: landlock.List | landlock.Read},
	), nil
}

// withSocketsOnlyInTemp is for a kernel that cannot keep a sandbox from connecting to a socket in a folder that it mounts.
// Over one, an agent could pass it an open folder, from which the sandbox's root would reach all of this container.
func (s *site) withSocketsOnlyInTemp(rules []landlock.Rule, profile string, gid int) ([]landlock.Rule, error) {
	for i := range rules {
		rules[i].Access &^= landlock.Listen
	}
	if profile != profiles.Default {
		return append(rules, landlock.Rule{Path: resolve(s.run.AgentTemp(gid)), Access: landlock.Listen}), nil
	}
	mounts, err := readMounts()
	if err != nil {
		return nil, err
	}
	closed := mounts.withAliases(expand([]string{s.DataDir, string(s.run)}))
	for _, dir := range expand([]string{"/tmp", "/var/tmp", "/run", "/dev"}) {
		rules = append(rules, landlock.Rule{Path: dir, Access: landlock.Listen, Except: closed})
	}
	return rules, nil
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
