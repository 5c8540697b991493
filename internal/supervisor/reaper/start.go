package reaper

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/privilege"
)

// Command is a child to start. It always leads a process group of its own.
type Command struct {
	Argv []string
	Env  []string
	Dir  string
	User identity.Identity
	// Program, if set, is the file to run. Otherwise Argv[0] is looked for.
	Program string
	// Wrapper, if set, is run in its place, with the program and Argv as further arguments.
	Wrapper []string
	// Files become descriptors 0, 1, 2 and so on. A nil one is left closed.
	Files []*os.File
	// Placement is its relation to our session and terminal.
	Placement Placement
	// KeepGroup spares the rest of its process group when it ends.
	KeepGroup bool
	// Grace, if set, is given to its leftovers however it ends.
	Grace Grace
	// Started, if set, is called with the pid before Exited can be. It must not wait for an exit.
	Started func(pid int)
	// Exited is called once. While it runs, nothing else is reaped.
	Exited func(Exit)
}

// Placement says which session a child is in.
type Placement int

// The placements.
const (
	// Detached has a session of its own, out of the terminal's reach.
	Detached Placement = iota
	// Attached stays in our session.
	Attached
	// Foreground is Attached, and takes over the terminal on our standard input.
	Foreground
)

// Start starts a child. An error carries the exit code that a shell would give: 127 for a
// program that was not found, else 126.
func (r *Reaper) Start(cmd Command) (pid int, err error) {
	var program string
	// Looking first also keeps a hung disk out of the fork, which would hold up the whole runtime.
	err = lookAs(cmd.User, func() error {
		if program, err = Find(cmd); err != nil {
			return err
		}
		return checkDir(cmd.Dir)
	})
	if err != nil {
		return 0, err
	}
	attr := procAttr(cmd)
	if cmd.Wrapper != nil {
		program, cmd.Argv = cmd.Wrapper[0], slices.Concat(cmd.Wrapper, []string{program}, cmd.Argv)
	}

	r.spawnMu.RLock()
	defer r.spawnMu.RUnlock()
	pid, err = forkExec(program, cmd.Argv, attr)
	if errors.Is(err, syscall.ENOEXEC) && isScript(inDir(cmd.Dir, program)) {
		pid, err = forkExec("/bin/sh", append([]string{"sh", program}, cmd.Argv[1:]...), attr)
	}
	runtime.KeepAlive(cmd.Files)
	if err != nil {
		return 0, explain(cmd, program, err)
	}
	r.mu.Lock()
	r.children[pid] = child{exited: cmd.Exited, keepGroup: cmd.KeepGroup, attached: cmd.Placement != Detached, grace: cmd.Grace}
	r.mu.Unlock()
	if cmd.Started != nil {
		cmd.Started(pid)
	}
	return pid, nil
}

func forkExec(program string, argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	err = privilege.AsRoot(func() error {
		pid, err = syscall.ForkExec(program, argv, attr)
		return err
	})
	return pid, err
}

// lookAs runs look with root's file rights only for a child that will be root.
func lookAs(user identity.Identity, look func() error) error {
	if user.UID == 0 {
		return privilege.AsRoot(look)
	}
	return look()
}

func procAttr(cmd Command) *syscall.ProcAttr {
	sys := &syscall.SysProcAttr{
		Setsid:     cmd.Placement == Detached,
		Setpgid:    cmd.Placement != Detached,
		Foreground: cmd.Placement == Foreground,
	}
	if os.Getpid() != 1 {
		// The kernel does this for PID 1's children. Survivors would run twice after a restart.
		sys.Pdeathsig = syscall.SIGKILL
	}
	// A confined root sets these for a root child too, which would otherwise keep our groups. An
	// unconfined one has nothing to change for it, and may lack the right to.
	if os.Geteuid() == 0 && (privilege.Confined() || cmd.User.UID != 0 || cmd.User.GID != os.Getegid()) {
		sys.Credential = cmd.User.Credential()
	}
	files := make([]uintptr, len(cmd.Files))
	for i, f := range cmd.Files {
		files[i] = f.Fd() // All ones for nil, which asks for a closed descriptor.
	}
	return &syscall.ProcAttr{Dir: cmd.Dir, Env: cmd.Env, Files: files, Sys: sys}
}

// Find looks for a command's program on the child's own PATH.
func Find(cmd Command) (string, error) {
	name := cmp.Or(cmd.Program, cmd.Argv[0])
	if strings.Contains(name, "/") {
		_, _ = os.Stat(inDir(cmd.Dir, name)) // Only to wait here for a slow disk: exec reports any error.
		return name, nil
	}
	search := "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	for _, entry := range cmd.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		}
	}
	var refused string
	for _, dir := range filepath.SplitList(search) {
		candidate := filepath.Join(dir, name)
		info, err := os.Stat(inDir(cmd.Dir, candidate))
		switch {
		case err != nil || info.IsDir():
		case info.Mode()&0o111 != 0:
			return candidate, nil
		case refused == "":
			refused = candidate
		}
	}
	if refused != "" {
		return refused, nil
	}
	if ours, ok := besideUs(name); ok {
		return ours, nil
	}
	return "", exitcode.Errorf(exitcode.NotFound, "%q was not found on PATH (%s)", name, search)
}

// besideUs finds `hermes` for a supervisor that runs from a build folder.
func besideUs(name string) (string, bool) {
	self, err := os.Executable()
	if err != nil || (name != "hermes" && name != "hermesctl") {
		return "", false
	}
	path := filepath.Join(filepath.Dir(self), "hermesctl")
	_, err = os.Stat(path)
	return path, err == nil
}

func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func checkDir(dir string) error {
	if dir == "" {
		return nil
	}
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return exitcode.Errorf(exitcode.NotExecutable, "its working folder %s does not exist", dir)
	case err == nil && !info.IsDir():
		return exitcode.Errorf(exitcode.NotExecutable, "its working folder %s is not a folder", dir)
	}
	return nil
}
