package cli

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"hermes-supervisor/internal/config/verbs"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/text/parse"
)

// passToApp becomes the agent's own program when the configuration names one and the command is
// its to run. Only `hermes` does so: `hermesctl` is always ours. It returns nil when the command stays here.
func (s *session) passToApp(name string, args []string) error {
	if filepath.Base(name) != "hermes" || !verbs.ForApp(args, parse.EnvOn("HERMES_SUPERVISED_CHILD")) {
		return nil
	}
	site, _ := s.site() // A broken configuration is reported by the command that needs it.
	if site.App == "" {
		return nil
	}
	program, err := exec.LookPath(site.App)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitcode.Errorf(exitcode.NotFound, "the program %s does not exist; correct `app` in supervisor.yaml, or use hermesctl", site.App)
	}
	if err == nil && isOurs(program) {
		return exitcode.Errorf(exitcode.BadConfig, "`app` in supervisor.yaml names %s, which is this command itself; give the path of the agent's own program", site.App)
	}
	if err == nil && os.Getenv("HERMES_HOME") == "" && site.DataDir != "" {
		err = os.Setenv("HERMES_HOME", site.DataDir)
	}
	if err == nil {
		err = syscall.Exec(program, append([]string{program}, args...), os.Environ())
	}
	return exitcode.Errorf(exitcode.NotExecutable, "cannot run the app %s: %w", site.App, err)
}

// isOurs reports whether running program would only lead back here.
func isOurs(program string) bool {
	self, _ := os.Executable() // Without it nothing matches.
	target, err := filepath.EvalSymlinks(program)
	return err == nil && (target == self || target == filepath.Join(filepath.Dir(self), "shim"))
}
