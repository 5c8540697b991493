package apptainer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/text/truncate"
)

const (
	queryTimeout = 9 * time.Second
	// startTimeout allows for unpacking a SIF, which Apptainer does where it cannot mount one.
	startTimeout = 10 * time.Minute
	stopTimeout  = time.Minute
	pullTimeout  = 2 * time.Hour
)

func findProgram() (string, error) {
	for _, program := range []string{"apptainer", "singularity"} {
		if path, err := exec.LookPath(program); err == nil {
			return path, nil
		}
	}
	return "", sandbox.Errorf(sandbox.CodeNoEngine, "cannot find apptainer or singularity on PATH; install one, or load its module before "+
		"the supervisor starts. This backend is for an install on a host")
}

// ownVariables are those that Apptainer needs to find its files and systemd. The gateway's others hold
// secrets, and APPTAINER_BIND and the like would open the sandbox.
func ownVariables() (env []string) {
	const names = `DBUS_SESSION_BUS_ADDRESS LANG PATH TMPDIR TZ USER XDG_RUNTIME_DIR APPTAINER_CACHEDIR APPTAINER_CONFIGDIR APPTAINER_TMPDIR
		SINGULARITY_CACHEDIR SINGULARITY_CONFIGDIR SINGULARITY_TMPDIR`
	for name := range strings.FieldsSeq(names) {
		if value, isSet := os.LookupEnv(name); isSet {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// accountHome is where Apptainer keeps its list of instances. It must be the same in every process, which HOME is not.
func (h *host) accountHome() string {
	accounts, _ := user.ParsePasswdFileFilter("/etc/passwd", func(u user.User) bool { return u.Uid == os.Getuid() })
	if len(accounts) > 0 && unix.Access(accounts[0].Home, unix.W_OK) == nil {
		return accounts[0].Home
	}
	return h.profile.Volume
}

// command prepares a call of Apptainer. A nil env is ownVariables.
func (h *host) command(ctx context.Context, env []string, args ...string) (*exec.Cmd, error) {
	program, err := findProgram()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, args...)
	if env == nil {
		env = ownVariables()
	}
	env = append(env, "HOME="+h.accountHome())
	cmd.Env = env
	cmd.Dir, cmd.SysProcAttr, cmd.WaitDelay = "/", &syscall.SysProcAttr{Setsid: true}, time.Second
	return cmd, nil
}

// run returns Apptainer's output. An error without a code is Apptainer's own words.
func (h *host) run(ctx context.Context, timeout time.Duration, env []string, args ...string) (string, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd, err := h.command(limited, env, args...)
	if err != nil {
		return "", err
	}
	stderr := truncate.New(8000)
	cmd.Stderr = stderr
	output, err := cmd.Output()
	switch said, _ := stderr.Text(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return string(output), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case limited.Err() != nil:
		return "", sandbox.Errorf(sandbox.CodeNoEngine, "%s did not answer within %s; check the disks that hold it and ~/.apptainer", cmd.Path, timeout)
	case reason(said) != "":
		return "", errors.New(reason(said))
	}
	return "", fmt.Errorf("%s: %w", cmd.Path, err)
}

// reason leaves out the lines of Apptainer's stderr that only tell of its progress.
func reason(stderr string) string {
	var all, errs []string
	for line := range strings.Lines(stderr) {
		level, text, _ := strings.Cut(line, ":")
		if level = strings.TrimSpace(level); level == "FATAL" || level == "ERROR" {
			errs = append(errs, text)
		} else if level != "INFO" {
			all = append(all, line)
		}
	}
	if len(errs) > 0 {
		all = errs
	}
	return truncate.OneLine(truncate.First(strings.Join(strings.Fields(strings.Join(all, " ")), " "), 600))
}

// failed gives a code to what run returned without one. what completes "cannot …".
func failed(code sandbox.Code, what string, err error) error {
	if _, isCoded := errors.AsType[*sandbox.Error](err); err == nil || isCoded || errors.Is(err, context.Canceled) {
		return err
	}
	return sandbox.Errorf(code, "cannot %s: %w", what, err)
}
