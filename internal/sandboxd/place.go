package sandboxd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// place is the private folder of one server.
type place struct {
	dir string
	// contained says that the container is the sandbox, and its limits the sandbox's.
	contained bool
	// shared lists the folders that an isolated agent can reach too.
	shared []string
}

func (p place) path(name string) string { return filepath.Join(p.dir, name) }

// program is the file that a new server is started from. A backend may have replaced it since this process began.
func (p place) program() (string, error) {
	if p.contained {
		return programDir + "/sandboxd", nil
	}
	return os.Executable()
}

// The names in a server's folder. A server reads what one of an earlier release left there.
const (
	socketName = "socket"
	shellName  = "shell.json"
	jobsName   = "jobs"
)

// atSocket calls use with a name for the socket that is short enough, however long the folder's.
func (p place) atSocket(use func(address *syscall.SockaddrUnix) error) error {
	folder, err := os.Open(p.dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(&syscall.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketName)})
}

// make makes the folder. Outside a container the folder above must be there: its absence means
// that the sandbox was removed.
func (p place) make() error {
	if parent := filepath.Dir(p.dir); p.contained && !isFolder(parent) {
		if err := os.MkdirAll(parent, 0o755); err != nil {
			return err
		}
		if err := os.Chmod(parent, os.ModeSticky|0o777); err != nil {
			return err
		}
	}
	if err := os.Mkdir(p.dir, 0o700); err != nil && !os.IsExist(err) {
		return err
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// lockTimeout bounds the wait for another attach, which a command may have stopped.
const lockTimeout = 10 * time.Second

// lock keeps other attaches from connecting until the file is closed. It returns nil if there is
// no folder yet, or the lock cannot be had.
func (p place) lock() *os.File {
	folder, err := os.Open(p.dir)
	if err != nil {
		return nil
	}
	for deadline := time.Now().Add(lockTimeout); ; time.Sleep(2 * time.Millisecond) {
		err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return folder
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || time.Now().After(deadline) {
			folder.Close()
			return nil
		}
	}
}
