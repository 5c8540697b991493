package settings

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hermes-supervisor/internal/sys/safefile"
)

const (
	// shortestHidden is the length under which a value turns up in other text by chance.
	shortestHidden = 8
	// maxCredentialFiles bounds the search of one folder in credential_files, which is made for each request.
	maxCredentialFiles = 200
)

// HiddenSecret is a variable of egress_secrets. Commands get its placeholder, and its hosts the value.
type HiddenSecret struct {
	Name, Placeholder string
	// Value is empty if none is set.
	Value string
}

// Placeholder depends only on the name, so that a file in a workspace which holds it outlives a new
// value, a clone and an import. It needs no escaping anywhere, and its hash keeps it from being the
// start of another.
func Placeholder(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("hermes_placeholder_%s_%x", name, sum[:6])
}

// Home is the profile's folder.
func (s Settings) Home() string { return s.home }

// IsHidden reports whether a variable is in egress_secrets.
func (s Settings) IsHidden(name string) bool {
	return slices.ContainsFunc(s.Hidden, func(secret HiddenSecret) bool { return secret.Name == name })
}

// SecretValues lists the values of the forwarded variables and the hidden ones.
func (s Settings) SecretValues() []string {
	values := slices.Collect(maps.Values(s.Forwarded))
	for _, secret := range s.Hidden {
		values = append(values, secret.Value)
	}
	return values
}

// hide fills Hidden. It comes before forward, which leaves those names out.
func (s *Settings) hide(lookupEnv func(string) (string, bool), secrets map[string]string) error {
	for _, listed := range s.Egress.Secrets {
		// .env wins. A server whose env_file it is has the values of its start, which would outlast a rotation.
		inherited, _ := lookupEnv(listed.Name)
		value := cmp.Or(secrets[listed.Name], inherited)
		s.Hidden = append(s.Hidden, HiddenSecret{Name: listed.Name, Placeholder: Placeholder(listed.Name), Value: value})
	}
	// One value may hold another, and is then replaced whole.
	slices.SortStableFunc(s.Hidden, func(a, b HiddenSecret) int { return len(b.Value) - len(a.Value) })
	if at := slices.IndexFunc(s.ForwardEnv, s.IsHidden); at >= 0 {
		return s.Errorf(KeyEgressSecrets, "%.80s is also in terminal.docker_forward_env (%s), which would show it to commands; remove it from one of the two",
			s.ForwardEnv[at], s.Source("docker_forward_env"))
	}
	return nil
}

// HideVariable returns NAME=value as a sandbox may have it: a hidden name has its placeholder, and
// so has a hidden value under any other name.
func (s Settings) HideVariable(pair string) string {
	name, value, _ := strings.Cut(pair, "=")
	var replacements []string
	for _, secret := range s.Hidden {
		if secret.Name == name {
			return name + "=" + secret.Placeholder
		}
		if secret.isIn([]byte(value)) {
			replacements = append(replacements, secret.Value, secret.Placeholder)
		}
	}
	if len(replacements) == 0 {
		return pair
	}
	return name + "=" + strings.NewReplacer(replacements...).Replace(value)
}

func (secret HiddenSecret) isIn(text []byte) bool {
	return len(secret.Value) >= shortestHidden && bytes.Contains(text, []byte(secret.Value))
}

// CheckCredentialFiles refuses a file that would carry a hidden value into the sandbox.
func (s Settings) CheckCredentialFiles() (err error) {
	if len(s.Hidden) == 0 {
		return nil
	}
	for _, listed := range s.CredentialFiles {
		root, _ := safefile.EvalSymlinks(filepath.Join(s.home, listed)) // What is missing is not mounted.
		left := maxCredentialFiles
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, walkErr error) error {
			if left--; left < 0 || err != nil {
				return fs.SkipAll
			}
			if walkErr == nil && entry.Type().IsRegular() {
				err = s.checkCredentialFile(path)
			}
			return nil
		})
	}
	return err
}

func (s Settings) checkCredentialFile(path string) error {
	text, _ := safefile.ReadText(path) // A file over the limit is no token's.
	file, _ := safefile.Stat(path)
	env, _ := safefile.Stat(s.envFile())
	for _, secret := range s.Hidden {
		// In .env a value may be quoted, or short.
		if secret.isIn(text) || os.SameFile(file, env) {
			return s.Errorf("credential_files", "%s would show %s to commands, and terminal.%s hides it; take the file off the list, or write %s in it in place of the value",
				path, secret.Name, KeyEgressSecrets, secret.Placeholder)
		}
	}
	return nil
}
