package oneport

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
)

// keyFile holds the hash of a profile's key, in the folder that no export or clone takes along.
func keyFile(p profiles.Profile) string {
	return filepath.Join(p.Home, paths.ServerFolder, "api-key.sha256")
}

// digest needs no salt or stretching, because a key is random.
func digest(key string) []byte { return fmt.Appendf(nil, "%x\n", sha256.Sum256([]byte(key))) }

// CreateKey gives a profile a new key, and says whether that replaced one.
func CreateKey(p profiles.Profile) (key string, replaced bool, err error) {
	_, missing := safefile.Stat(keyFile(p))
	key = "hsk_" + strings.ToLower(rand.Text()+rand.Text())
	if err = safefile.Mkdir(filepath.Dir(keyFile(p)), 0o700); err == nil || errors.Is(err, fs.ErrExist) {
		err = safefile.Write(keyFile(p), digest(key), 0o600)
	}
	if err != nil {
		return "", false, fmt.Errorf("cannot save the key of %s: %w", p.Name, err)
	}
	return key, missing == nil, nil
}

// RevokeKey leaves a profile without a key, and says whether it had one.
func RevokeKey(p profiles.Profile) (found bool, err error) {
	if err = safefile.Remove(keyFile(p)); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("cannot revoke the key of %s: %w", p.Name, err)
	}
	return true, safefile.SyncDir(filepath.Dir(keyFile(p)))
}

// hasKey reports whether an Authorization header holds the profile's key. A file that cannot be read matches none.
func hasKey(p profiles.Profile, authorization string) bool {
	scheme, key, _ := strings.Cut(authorization, " ")
	saved, err := safefile.Read(keyFile(p))
	return err == nil && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(saved, digest(strings.TrimSpace(key))) == 1
}
