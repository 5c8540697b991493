package settings

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/safefile"
)

// isAgentsKey knows the keys under `terminal:` that are Hermes Agent's business and no mistake.
func isAgentsKey(name string) bool { return slices.Contains(agentsKeys(), name) }

func agentsKeys() []string {
	return []string{
		"daemon_term_grace_seconds", "daytona_image", "degraded_mode", "docker_shared_container_key", "env_type", "font_family",
		"home_mode", "modal_image", "modal_mode", "oneshot_completion_wait_seconds", "persistent_shell",
		"sudo_password", "temp_dir", "vercel_runtime",
	}
}

// AgentTaskName is the folder in which newer versions of Hermes Agent keep the files of a named
// profile's default task. It is empty for the default profile.
func (s Settings) AgentTaskName() string {
	profile := s.namedProfile()
	if profile == "" {
		return ""
	}
	sum := sha256.Sum256([]byte("profile:" + profile))
	return fmt.Sprintf("%s-%x", strings.TrimRight("profile_"+profile, "_"), sum[:6])
}

// Folder is a folder on this machine, and its path under ~/.hermes in a sandbox.
type Folder struct{ Source, Target string }

// ExternalSkills lists the folders of skills.external_dirs that exist. They are numbered as the
// agent numbers them, because it tells its model these paths.
func (s Settings) ExternalSkills() []Folder {
	own, _ := filepath.EvalSymlinks(filepath.Join(s.home, "skills")) // No entry resolves to a missing folder.
	seen := []string{own}
	var folders []Folder
	for _, dir := range s.externalSkills {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil && isFolder(resolved) && !slices.Contains(seen, resolved) {
			seen = append(seen, resolved)
			folders = append(folders, Folder{dir, "external_skills/" + strconv.Itoa(len(folders))})
		}
	}
	return folders
}

// expandPath makes a path of the agent's absolute: it expands ~ and variables, and starts at the profile.
func expandPath(home, path string, lookup func(string) (string, bool)) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = "${HOME}" + path[1:]
	}
	path = os.Expand(path, func(name string) string {
		if value, ok := lookup(name); ok {
			return value
		}
		return "${" + name + "}"
	})
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(home, path)
}

// OldCaches lists the caches that the agent keeps at the top of the profile, where its earlier
// layout had them, and yet expects under cache/ in a sandbox.
func (s Settings) OldCaches() []Folder {
	var folders []Folder
	for _, cache := range []Folder{
		{"document_cache", "cache/documents"}, {"image_cache", "cache/images"}, {"audio_cache", "cache/audio"}, {"video_cache", "cache/videos"},
		{"browser_screenshots", "cache/screenshots"}, {"web_cache", "cache/web"}, {"delegation_cache", "cache/delegation"},
	} {
		old, current := filepath.Join(s.home, cache.Source), filepath.Join(s.home, cache.Target)
		// An empty old folder must not hide a new one that is in use.
		if isFolder(old) && (hasEntries(old) || !hasEntries(current)) && canBeFolder(current) {
			folders = append(folders, Folder{old, cache.Target})
		}
	}
	return folders
}

func isFolder(path string) bool {
	info, err := safefile.Stat(path)
	return err == nil && info.IsDir()
}

func hasEntries(dir string) bool {
	f, err := safefile.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	names, _ := f.Readdirnames(1)
	return len(names) > 0
}

// canBeFolder reports whether path is a folder, or this user can make it one.
func canBeFolder(path string) bool {
	if info, err := os.Lstat(path); err == nil {
		return info.IsDir()
	}
	err := unix.Access(filepath.Dir(path), unix.W_OK)
	return err == nil || os.IsNotExist(err)
}
