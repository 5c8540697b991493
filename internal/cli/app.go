package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hermes-supervisor/internal/config/verbs"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/confine"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/text/parse"
)

// spellOut completes the short forms that an agent's command line has for the verbs that we take over.
func (s *session) spellOut(args []string) []string {
	if full := verbs.WithGatewayVerb(args); len(full) > len(args) {
		if site, _ := s.site(); site.App != "" { // A broken configuration is reported by the command that needs it.
			return full
		}
	}
	return args
}

// hasSupervisor reports whether a supervisor can run the gateway. Without one, `gateway run` is the app's.
func (s *session) hasSupervisor() bool {
	ctx, cancel := context.WithTimeout(context.Background(), healthTimeout)
	defer cancel()
	_, err := s.supervisor().Health(ctx)
	return !errors.Is(err, control.ErrDown)
}

// acceptAgentFlags lets the gateway's verbs take the flags that Hermes Agent has for them. They
// choose a service manager or a depth of output, and so change nothing here.
func acceptAgentFlags(gateway *cobra.Command) {
	for _, cmd := range gateway.Commands() {
		flags := pflag.NewFlagSet("agent", pflag.ContinueOnError)
		flags.Bool("accept-hooks", false, "")
		if cmd.Name() == "run" {
			flags.CountP("verbose", "v", "")
			flags.BoolP("quiet", "q", false, "")
			flags.Bool("force", false, "")
			flags.Bool("external-supervisor", false, "")
		} else {
			flags.Bool("system", false, "")
			flags.String("platform", "", "")
		}
		if cmd.Name() == "status" {
			flags.Bool("deep", false, "")
			flags.BoolP("full", "l", false, "")
		}
		flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
		cmd.Flags().AddFlagSet(flags)
	}
}

// passToApp becomes the agent's own program when the configuration names one and the command is
// its to run. Only `hermes` does so: `hermesctl` is always ours. It returns nil when the command stays here.
func (s *session) passToApp(name string, args []string) error {
	if filepath.Base(name) != "hermes" || !verbs.ForApp(args, true) {
		return nil
	}
	site, _ := s.site() // A broken configuration is reported by the command that needs it.
	if site.App == "" || (!verbs.ForApp(args, parse.EnvOn("HERMES_SUPERVISED_CHILD")) && s.hasSupervisor()) {
		return nil
	}
	if _, confined := confine.Self(); site.Isolated && !confined {
		return exitcode.Errorf(exitcode.NotExecutable, "isolation is on, and only root in a supervisor's container can confine the app; "+
			"run this with docker exec, without -u and HERMES_DOCKER_EXEC_AS_ROOT")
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
