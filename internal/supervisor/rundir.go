package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/config/site"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
)

// runDir is the run folder, once it is this supervisor's.
type runDir struct {
	paths.RunDir
	// lock is the open folder, whose lock lasts as long as the process.
	lock *os.File
	// sockets is the folder that Gateways links to, if it is a link.
	sockets string
}

// claimRunDir makes and locks the first run folder that can be written.
func claimRunDir() (*runDir, error) {
	candidates := []string{paths.UsualRunDir, paths.FallbackRunDir}
	if dir := os.Getenv("SUPERVISOR_RUN_DIR"); dir != "" {
		candidates = []string{dir}
	}
	var refusal error
	for _, dir := range candidates {
		dir, err := filepath.Abs(dir)
		if err == nil {
			err = makeOwnDir(dir)
		}
		if err == nil {
			return lockRunDir(dir)
		}
		refusal = errors.Join(refusal, err)
	}
	return nil, fmt.Errorf("%w\nthere is no folder for run-time files; add --tmpfs /run, or point SUPERVISOR_RUN_DIR at a new folder that can be written", refusal)
}

// makeOwnDir makes a folder, or checks that the one that is there is this user's alone to write.
func makeOwnDir(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var stat syscall.Stat_t
	if err := errors.Join(syscall.Lstat(dir, &stat), syscall.Access(dir, unix.W_OK)); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	if stat.Mode&syscall.S_IFMT != syscall.S_IFDIR || (int(stat.Uid) != os.Geteuid() && (stat.Uid != 0 || os.Geteuid() == 0)) {
		return fmt.Errorf("%s is a link, or belongs to another user", dir)
	}
	if int(stat.Uid) != os.Geteuid() {
		return nil // Root has made it for us, as Kubernetes does with an emptyDir.
	}
	return os.Chmod(dir, 0o755) // The service user has to reach the sockets in it.
}

func lockRunDir(dir string) (*runDir, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		_ = lock.Close()
		return nil, fmt.Errorf("%w in %s; use `hermes` to talk to it, or give this one another SUPERVISOR_RUN_DIR", errRunning, dir)
	}
	holdLeftovers(dir)
	r := &runDir{RunDir: paths.RunDir(dir), lock: lock}
	return r, errors.Join(remove(r.Identity()), remove(r.Site()))
}

var errRunning = errors.New("a supervisor is running already")

// listen makes the control socket, for root and the service user. With forAll anyone may connect,
// because the owner of an s6 service folder may control that service.
func (r *runDir) listen(user identity.Identity, forAll bool) (net.Listener, error) {
	path := r.ControlSocket()
	if err := remove(path); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if errors.Is(err, syscall.EINVAL) {
		return nil, fmt.Errorf("%s is too long for a socket's path; choose a shorter SUPERVISOR_RUN_DIR", path)
	} else if err != nil {
		return nil, err
	}
	// Peer credentials decide in any case, so where chown is refused the mode can give way.
	// Once the socket is given away, its mode can be changed only with CAP_FOWNER.
	if err = os.Chmod(path, 0o600); err == nil && (forAll || os.Lchown(path, user.UID, user.GID) != nil) {
		err = os.Chmod(path, 0o666)
	}
	return listener, err
}

func (r *runDir) publishSite(published site.Site) error {
	data, err := json.Marshal(published)
	if err != nil {
		return err
	}
	return publish(r.Site(), data)
}

func (r *runDir) publishDefaults(defaults policy.Defaults) error {
	return privilege.AsRoot(func() error { return defaults.Publish(r.RunDir) })
}

// publish writes a file for all to read, at once. Nothing here has to survive a power cut.
func publish(path string, data []byte) error {
	return privilege.AsRoot(func() error { return safefile.Publish(path, data) })
}

// clear tells later commands that there is no supervisor, and the next boot's shim to wait.
func (r *runDir) clear() {
	_ = os.RemoveAll(r.sockets)         // It is the service user's, and goes with the container in any case.
	_ = privilege.AsRoot(func() error { // What stays is replaced by the next boot.
		return errors.Join(remove(r.ControlSocket()), remove(r.Identity()), remove(r.Site()), os.RemoveAll(filepath.Dir(policy.DefaultsFile(r.RunDir))))
	})
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
