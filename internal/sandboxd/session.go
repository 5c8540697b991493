package sandboxd

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/shell"
)

// shellSession is the shell that commands seem to share.
type shellSession struct {
	file  string
	login *loginCache

	mu           sync.Mutex
	state, saved shell.State
	// checked stands for the secrets that saved was last searched for.
	checked uint32
}

func newShellSession(file string, login *loginCache) *shellSession {
	state := loadState(file)
	return &shellSession{file: file, login: login, state: state, saved: state}
}

// loadState returns a new shell's state if the file is missing or damaged.
func loadState(file string) (state shell.State) {
	if data, err := os.ReadFile(file); err != nil || json.Unmarshal(data, &state) != nil {
		return shell.State{}
	}
	return state
}

// restore adds, in memory only, what an earlier server's shell had and the file lacks.
func (s *shellSession) restore(report shell.Report) {
	changes, _ := shell.State{}.ChangesIn(report.Env, shell.Layers{Login: s.login.get(wire.Startup{}).Env})
	maps.DeleteFunc(changes, func(_ string, change shell.Change) bool { return change.Unset })
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(changes, s.state.Changes)
	s.state.Changes, s.state.Cwd = changes, cmp.Or(s.state.Cwd, wire.Exact(report.Cwd))
}

func (s *shellSession) current() shell.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// update changes the state, and the file too if that changes what may be kept there.
func (s *shellSession) update(secrets shell.Env, change func(*shell.State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
	sum := secrets.Checksum()
	if s.state.Equal(s.saved) && sum == s.checked {
		return // Searching large functions for secrets after every command would be slow.
	}
	s.checked = sum
	if keep := s.state.Without(secrets); !keep.Equal(s.saved) && saveJSON(s.file, keep) == nil {
		s.saved = keep
	}
}

func (s *shellSession) saveAgain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = saveJSON(s.file, s.saved) // The file matters only if this server is killed.
}

// saveJSON replaces a file atomically. It does not sync: the file has to outlive a process, not
// the machine.
func saveJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return replaceQuickly(path, data, 0o600)
}

func replaceQuickly(path string, data []byte, perm os.FileMode) error {
	if err := os.WriteFile(path+".new", data, perm); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// resolve makes a path absolute, the way a shell in the folder from would.
func resolve(from, path string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok && (rest == "" || rest[0] == '/') {
		return filepath.Join(home(), rest)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(from, path)
}

func home() string { return cmp.Or(os.Getenv("HOME"), "/") }

// folder returns the shell's folder, and a notice if it had to leave the one that it was in.
func folder(state shell.State, start wire.Exact) (dir, notice string) {
	dir = resolve("/", string(start))
	if state.Cwd == "" || state.Start != start {
		return dir, ""
	}
	if enterable(string(state.Cwd)) != nil {
		return dir, fmt.Sprintf("the shell's folder %.500s is gone; it is now in %.500s", state.Cwd, dir)
	}
	return string(state.Cwd), ""
}

func enterable(dir string) error { return syscall.Access(dir+"/.", unix.X_OK) }

// workdir checks the folder that a command is to run in: the one it asks for, else the shell's.
func workdir(shellDir string, asked wire.Exact) (string, error) {
	dir, fix := resolve(shellDir, string(asked)), ""
	if asked == "" && enterable(dir) != nil {
		_ = os.MkdirAll(dir, 0o755) // The check below says what is wrong.
		fix = "; set terminal.cwd to a folder that the sandbox's user can enter"
	}
	if err := enterable(dir); err != nil {
		return "", &wire.FailureError{BadWorkdir: true, Message: fmt.Sprintf("cannot run in %.500s: %v%s", dir, err, fix)}
	}
	return dir, nil
}

// findShell is asked for each command, because one may install bash or remove it. /bin is usually a link to
// /usr/bin, and on fuse-overlayfs following a link takes a trip to the engine's helper each time.
func findShell() (string, error) {
	for _, name := range []string{"/usr/bin/bash", "/bin/bash", "bash", "/bin/sh", "sh"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", failuref(0, "the sandbox has no shell: terminal.docker_image must name an image with sh or bash")
}
