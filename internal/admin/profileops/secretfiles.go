package profileops

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/text/dotenv"
)

// credentialStores are where common tools keep credentials in a home folder. The profile is the
// gateway's home, and its folder "home" is that of the programs which Hermes Agent starts.
const credentialStores = `.aws .config/gcloud .config/gh .docker .git-credentials .gnupg .kube .netrc .npmrc .pypirc .ssh
	.anthropic_oauth.json auth mcp-tokens`

// secretFiles are the files of a profile that hold secrets, under any name that they have there.
type secretFiles struct {
	// paths are relative to the profile. A folder stands for all that is in it.
	paths []string
	files []fs.FileInfo
}

func findSecretFiles(p profiles.Profile, s settings.Settings) (found secretFiles, err error) {
	named, err := settings.TaskCredentialFiles(p.Home)
	entries, readErr := os.ReadDir(p.Home)
	home, resolveErr := filepath.EvalSymlinks(p.Home)
	if err := errors.Join(err, readErr, resolveErr); err != nil {
		return found, err
	}
	named = append(named, s.CredentialFiles...)
	for store := range strings.FieldsSeq(credentialStores) {
		named = append(named, store, filepath.Join("home", store))
	}
	for _, e := range entries {
		if isSecretName(e.Name()) {
			named = append(named, e.Name())
		}
	}
	variables, _ := dotenv.Load(p.EnvFile()) // The settings have been read, so it is valid or missing.
	for _, name := range []string{"DOCKER_CERT_PATH", "DOCKER_CONFIG"} {
		for _, dir := range []string{os.Getenv(name), variables[name]} {
			named = append(named, within(p.Home, filepath.Join(dir, "key.pem")), within(p.Home, filepath.Join(dir, "config.json")))
		}
	}
	if key := strings.TrimPrefix(s.SSH.Key, "~/"); filepath.IsAbs(key) {
		named = append(named, within(p.Home, key), within(home, key))
	} else if key != "" {
		named = append(named, within(p.Home, filepath.Join(p.Home, key)))
	}
	for _, path := range named {
		found.add(home, path)
	}
	return found, nil
}

// add takes in a path, and whatever the links at it or under it lead to.
func (f *secretFiles) add(home, path string) {
	if path == "" || path == "." || f.hasPath(path) {
		return
	}
	f.paths = append(f.paths, path)
	target, err := filepath.EvalSymlinks(filepath.Join(home, path))
	if err != nil {
		return // Nothing is there.
	}
	if inside := within(home, target); inside != path {
		f.add(home, inside)
		if info, err := os.Stat(target); err == nil && inside == "" {
			f.files = append(f.files, info)
		}
		return
	}
	_ = filepath.WalkDir(target, func(below string, e fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // What cannot be read here is left out by its path.
		}
		if info, err := os.Stat(below); err == nil && info.Mode().IsRegular() {
			f.files = append(f.files, info)
		}
		if e.Type()&fs.ModeSymlink != 0 {
			target, _ := filepath.EvalSymlinks(below) // A link to nothing gives no path.
			f.add(home, within(home, target))
		}
		return nil
	})
}

func (f *secretFiles) hasPath(path string) bool {
	return slices.ContainsFunc(f.paths, func(secret string) bool {
		rest, ok := strings.CutPrefix(path, secret)
		return ok && (rest == "" || rest[0] == '/')
	})
}

// has also knows a hard link to a secret, and the backup that an editor leaves beside one.
func (f *secretFiles) has(path string, info fs.FileInfo) bool {
	if !strings.Contains(path, "/") && isSecretName(path) || f.hasPath(path) {
		return true
	}
	for _, suffix := range []string{"~", ".bak", ".old", ".orig", ".tmp"} {
		path = strings.TrimSuffix(path, suffix)
	}
	return f.hasPath(path) ||
		slices.ContainsFunc(f.files, func(secret fs.FileInfo) bool { return os.SameFile(secret, info) })
}

// isSecretName knows .env, the copies that editors and people make of it, and Hermes Agent's tokens.
func isSecretName(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(strings.TrimLeft(name, ".#"), "env.") || strings.Contains(name, ".env") || strings.HasPrefix(name, "auth.json")
}
