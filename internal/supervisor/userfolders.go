package supervisor

import (
	"errors"
	"io/fs"
	"os"

	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/privilege"
)

// makeUserFolders makes the parts of the run folder that belong to the service user.
func (r *runDir) makeUserFolders(user identity.Identity) error {
	if info, err := os.Lstat(r.Gateways()); err == nil && !info.IsDir() {
		if err := os.Remove(r.Gateways()); err != nil {
			return err
		}
	}
	sockets := r.Gateways()
	if r.linkSocketsToMemory() {
		sockets = r.sockets
	}
	for _, dir := range []string{sockets, r.Local()} {
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := privilege.GiveFolder(dir, user); err != nil {
			return err
		}
	}
	return nil
}
