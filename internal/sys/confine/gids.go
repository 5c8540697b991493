// Package confine keeps an agent's processes to what is theirs. All agents share the service user's uid, so
// Landlock decides which files they reach, and a gid for each profile tells servers who is calling.
package confine

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"hermes-supervisor/internal/sys/confine/agentgid"
	"hermes-supervisor/internal/sys/paths"
)

// Retired stands for the profile of an agent whose own has been deleted or renamed. No profile can have this name.
const Retired = "(gone)"

func link(run paths.RunDir, gid int) string { return filepath.Join(run.Agents(), strconv.Itoa(gid)) }

// candidate returns the nth gid to try. Starting from the name keeps a profile's gid the same from boot to boot.
func candidate(profile string, n int) int {
	hash := fnv.New32a()
	hash.Write([]byte(profile))
	return agentgid.First + (int(hash.Sum32()%agentgid.Count)+n)%agentgid.Count
}

// Assign returns the gid of a profile's agent, and gives it one that is not taken if it has none. It needs root's
// file rights. Making a link is atomic, so several processes may do this at once.
func Assign(run paths.RunDir, profile string, taken func(gid int) bool) (int, error) {
	for n := range agentgid.Count {
		gid := candidate(profile, n)
		if taken(gid) {
			continue
		}
		if err := os.Symlink(profile, link(run, gid)); err != nil && !errors.Is(err, fs.ErrExist) {
			return 0, fmt.Errorf("cannot give the agent of %s a gid: %w", profile, err)
		}
		if owner, _ := ProfileOf(run, gid); owner == profile {
			return gid, nil
		}
	}
	return 0, fmt.Errorf("all %d gids for agents have been given out; restart the container", agentgid.Count)
}

// Retire takes a profile's gids from it, so that a process which outlives the profile is no agent of the next one
// with that name. It needs root's file rights.
func Retire(run paths.RunDir, profile string) error {
	entries, err := os.ReadDir(run.Agents())
	for _, entry := range entries {
		gid, _ := strconv.Atoi(entry.Name()) // 0 is no agent's.
		if owner, _ := ProfileOf(run, gid); owner == profile {
			draft := link(run, gid) + ".new"
			err = errors.Join(err, os.Symlink(Retired, draft), os.Rename(draft, link(run, gid)), os.RemoveAll(run.AgentTemp(gid)))
		}
	}
	return err
}

// ProfileOf says whether a process with this gid is an agent, and of which profile. If the record cannot be read, it
// is an agent of no profile.
func ProfileOf(run paths.RunDir, gid int) (profile string, isAgent bool) {
	if !agentgid.Is(gid) {
		return "", false
	}
	profile, err := os.Readlink(link(run, gid))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Retired, true
	}
	return profile, err == nil
}

// Self is ProfileOf for this process.
func Self() (profile string, isAgent bool) {
	if !agentgid.Is(os.Getegid()) {
		return "", false
	}
	return ProfileOf(paths.FindRunDir(), os.Getegid())
}
