// Package overlay stands in for s6-overlay inside PID 1. It takes an image's folders through the
// stages of a boot, and keeps the places under /run that scripts expect. The services themselves
// are the state machine's, like any others.
package overlay

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/s6/envdir"
	"hermes-supervisor/internal/s6/execline"
	"hermes-supervisor/internal/s6/folders"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/workqueue"
)

// Threads is how many threads an Overlay keeps in blocking calls.
const Threads = 1

// Options are what an Overlay needs to know of the supervisor.
type Options struct {
	// User is the service user.
	User identity.Identity
	// Own are the services of the configuration.
	Own []*services.Spec
	// Gateways is set when there are profiles, whose services' names are then taken.
	Gateways bool
	// Alone is set for a command that runs with no services.
	Alone bool
	// InitScripts has the init and finish scripts run around such a command all the same.
	InitScripts bool
	Log         zerolog.Logger
}

// Overlay is the s6 side of a supervisor. In an image with nothing of s6, it does nothing.
type Overlay struct {
	Options
	reader   folders.Reader
	problems folders.Problems
	// scanDir and variables are the scan folder and the container's environment, under /run.
	scanDir   string
	variables envdir.Folder
	// tools is the program behind /command, or "" without it.
	tools  string
	active bool
	// namedScanner is set when this process passes for s6-overlay's PID 1.
	namedScanner bool
	// disk does the work under /run, in order and off the way of the services' starts.
	disk *workqueue.Pool
	loop *services.Loop
	// writtenEnv is what Prepare put in the folder of variables, or nil.
	writtenEnv []string
	// early is what was read before anything started. It is nil while a hook may still change that.
	early *plan
	// released is closed when the container's command may start, and booted when all stages are over.
	released, booted chan struct{}

	// editMu is held by whoever changes the set of services. The loop never takes it.
	editMu sync.Mutex
	// entries holds the services that each entry of the scan folder has given. editMu guards it.
	entries map[string][]string

	// mu guards what follows, and Own. It is never held across a system call.
	mu    sync.Mutex
	known map[string]folders.Service
	graph *folders.Graph
	// scriptedEnv is the container's environment after the init scripts.
	scriptedEnv []string
	// reported holds the problems that the boot has logged.
	reported map[folders.Problem]bool
}

// New looks at the image and the S6_* variables. It changes nothing.
func New(options Options) *Overlay {
	o := &Overlay{
		Options: options, disk: workqueue.New(Threads), released: make(chan struct{}), booted: make(chan struct{}),
		scanDir: paths.S6Scan, variables: envdir.Container(),
		known: make(map[string]folders.Service), graph: new(folders.Graph), entries: make(map[string][]string),
		reported: make(map[folders.Problem]bool),
	}
	// A supervisor that was given a run folder of its own, beside an init, leaves the system's folders to that init.
	if guest := os.Getenv("SUPERVISOR_RUN_DIR") != "" && os.Getpid() != 1 && os.Getppid() != 1; guest || (o.Alone && !o.InitScripts) {
		return o
	}
	if target, err := filepath.EvalSymlinks(filepath.Join(paths.S6Commands, "s6-svstat")); err == nil && filepath.Base(target) == paths.S6Tools {
		o.tools = target
	}
	o.reader = folders.Reader{User: o.User, Admin: o.User, Path: scriptPath(os.Getenv("PATH")), Tools: o.tools}
	if os.Geteuid() == 0 && o.User.UID != 0 {
		o.reader.Admin = identity.Identity{Name: "root", Home: "/root", Groups: []int{0}}
	}
	o.reader.Settings, o.problems = folders.ReadSettings(os.Getenv)
	o.active = (o.tools != "" && !o.Gateways) || ((o.tools != "" || os.Getpid() == 1) && o.reader.InUse())
	return o
}

// Active reports whether the boot goes through s6-overlay's stages.
func (o *Overlay) Active() bool { return o.active }

// HasFolders reports whether the image has services or scripts made for s6-overlay.
func (o *Overlay) HasFolders() bool { return o.active && o.reader.InUse() }

// Logger returns the supervisor's logger, as quiet as S6_VERBOSITY asks.
func (o *Overlay) Logger() zerolog.Logger {
	if o.active && o.reader.Verbosity < 2 {
		return o.Log.Level(zerolog.ErrorLevel - zerolog.Level(o.reader.Verbosity))
	}
	return o.Log
}

// TakesHaltSignals reports whether USR1 and USR2 stop the container. BusyBox's halt and poweroff send them to PID 1.
func (o *Overlay) TakesHaltSignals() bool { return o.namedScanner && !o.Gateways }

// Command returns the container's command, after the words of S6_CMD_ARG0.
func (o *Overlay) Command(argv []string) []string {
	if !o.active || len(argv) == 0 {
		return argv
	}
	return slices.Concat(o.reader.CommandPrefix, argv)
}

// StrayGrace returns how long processes that outlive their services get after TERM.
func (o *Overlay) StrayGrace(otherwise time.Duration) time.Duration {
	if o.active {
		return o.reader.KillGrace
	}
	return otherwise
}

// Prepare sets up /run and reads what can be read yet. It needs root's file rights. env is the
// container's environment, and logs.Dir the folder that has logs/ in it.
func (o *Overlay) Prepare(env []string, logs services.Logs) error {
	o.Log, o.reader.Logs = o.Logger(), logs
	env = append(slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }), "PATH="+o.reader.Path)
	o.reader.Env = env
	if !o.active {
		return nil
	}
	if err := os.Setenv("PATH", o.reader.Path); err != nil { // For the command, and the configuration's services.
		return err
	}
	writable := errors.Join(o.makeRunFolders(), o.writeEnvironment(env)) == nil
	if !writable {
		o.reader.InPlace = true
		o.Log.Warn().Msg("/run cannot be written, so services work in their own folders, scripts see the whole environment, " +
			"and there is no " + paths.S6Halt + "; add " + ownRunFlag() + ", or let this user write /run")
	} else if o.reader.InPlace = !mayExecute("/run"); !o.reader.KeepEnv {
		o.writtenEnv = slices.Clone(env)
		o.reader.Env = slices.DeleteFunc(env, func(entry string) bool {
			return !strings.HasPrefix(entry, "PATH=") && !strings.HasPrefix(entry, "SUPERVISOR_RUN_DIR=")
		})
	}
	o.linkWithContenv()
	o.takeScannerName()
	problems := slices.Concat(o.problems, o.reader.CheckPath())
	if writable { // Otherwise the warning above has given the same advice.
		problems = append(problems, o.checkRun()...)
	}
	err := o.report(problems)
	if err != nil || o.reader.Hook != "" {
		return err
	}
	o.early, err = o.readPlan()
	return err
}

// takeScannerName gives PID 1 the name that it has under s6-overlay. Programs read /proc/1/comm to
// learn whether s6's commands will work.
func (o *Overlay) takeScannerName() {
	if os.Getpid() != 1 || o.tools == "" || o.Alone || !o.HasFolders() {
		return
	}
	o.namedScanner = true
	if err := os.WriteFile("/proc/self/comm", []byte("s6-svscan"), 0); err != nil {
		o.Log.Warn().Err(err).Msg("cannot name this process s6-svscan, so a program that looks for s6 will not find it")
	}
}

// scriptPath adds to a PATH what scripts count on. execline's programs come last: some are named
// like a shell's own words.
func scriptPath(path string) string {
	dirs := filepath.SplitList(path)
	if !slices.Contains(dirs, paths.S6Commands) {
		dirs = slices.Insert(dirs, 0, paths.S6Commands)
	}
	for _, dir := range []string{"/usr/bin", "/bin", execline.DebianPrograms} {
		if _, err := os.Stat(dir); err == nil && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}
