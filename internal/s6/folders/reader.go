// Package folders turns the folders of an image made for s6-overlay into ordinary service specs.
// It only reads: it writes no file and starts no process.
package folders

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
)

// forever stands for the stop timeout of a service that s6 would never kill.
const forever = 100 * 365 * 24 * time.Hour

// Reader reads folders.
type Reader struct {
	Settings
	// Admin is whoever started the supervisor, and User the service user.
	Admin, User identity.Identity
	// Env is the whole environment of a script, and Path its PATH.
	Env  []string
	Path string
	// Tools is the program behind /command, or "".
	Tools string
	// Logs are the limits of every log. Its Dir is the folder that has logs/ in it, or "".
	Logs services.Logs
	// InPlace has services run in their own folders, where no copy can be made.
	InPlace bool
}

// Service is a spec and where it came from.
type Service struct {
	*services.Spec
	// Source is its folder or script.
	Source string
	// Inode tells a folder in the scan folder from another that was made in its place. It is 0 for a link.
	Inode uint64
	// Copy is set when Source has to be copied to the spec's working folder.
	Copy bool
	// Listed is set when the working folder belongs in the scan folder.
	Listed bool
}

// Set is what one group of folders holds.
type Set struct {
	Services []Service
	Problems Problems
}

// Specs returns the services' specs.
func (s Set) Specs() []*services.Spec {
	specs := make([]*services.Spec, len(s.Services))
	for i, one := range s.Services {
		specs[i] = one.Spec
	}
	return specs
}

// InUse reports whether the image has anything for a reader to find.
func (s Settings) InUse() bool {
	bundles, _ := list(s.bundles()) // As below.
	return s.Hook != "" || len(bundles) > 0 || s.hasAdditions() || slices.ContainsFunc([]string{initDir, finishDir, legacyDir, rcDir, attrsDir}, func(dir string) bool {
		names, _ := list(filepath.Join(s.Etc, dir)) // A folder that cannot be listed holds no service.
		return len(names) > 0
	})
}

func (s Settings) bundles() string { return cmp.Or(s.Bundles, filepath.Join(s.Etc, bundlesDir)) }

// The folders, beneath Etc.
const (
	initDir    = "cont-init.d"
	finishDir  = "cont-finish.d"
	legacyDir  = "services.d"
	rcDir      = "s6-overlay/s6-rc.d"
	bundlesDir = "s6-overlay/user-bundles.d"
	attrsDir   = "fix-attrs.d"
)

// reading is one pass over a group of folders.
type reading struct {
	*Reader
	Set
	// anyMode is set while a longrun of s6-rc.d is read. s6-rc runs its scripts even if they are not executable.
	anyMode bool
	// readsParent is set when a script has been seen to look for s6-supervise.
	readsParent bool
}

// list returns the names in a folder, in order and without hidden ones. A missing folder is empty.
func list(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// entries returns the folders in dir or, with folders false, all else in it.
func (r *reading) entries(dir string, folders bool) (paths []string) {
	err := privilege.AsRoot(func() error { // Only names are read here.
		names, err := list(dir)
		for _, name := range names {
			path := filepath.Join(dir, name)
			info, missing := os.Stat(path)
			switch {
			case missing != nil:
				r.Problems.add(Broken, path, "this is a link to nothing; mend or remove it")
			case info.IsDir() != folders:
			case strings.ContainsFunc(name, unicode.IsControl):
				r.Problems.add(Broken, dir, "the name %q has a control character; rename it", name)
			default:
				paths = append(paths, path)
			}
		}
		return err
	})
	if err != nil {
		r.Problems.add(Fatal, dir, "cannot list it: %v; it must be a folder that uid %d can read", cause(err), r.Admin.UID)
	}
	return paths
}

// spec returns what all services from folders have in common.
func (r *reading) spec(name string, as identity.Identity) *services.Spec {
	spec := &services.Spec{
		Name: name, Enabled: true, Logs: r.Logs,
		// s6 leaves alone whatever a script has put in the background.
		Process: services.Process{User: as, Dir: "/", Env: r.Env, CleanEnv: true, KeepGroup: true},
		Restart: services.Restart{Policy: services.Always},
		Stop:    services.Stop{Signal: syscall.SIGTERM, Timeout: r.KillGrace},
	}
	if as.UID != r.Admin.UID {
		spec.Process.Env = slices.Concat(r.Env, as.Env())
	}
	if r.Logs.Dir != "" {
		spec.Logs.Dir = paths.ServiceLogs(r.Logs.Dir, name)
	}
	return spec
}

func (r *reading) oneshot(name string, as identity.Identity) *services.Spec {
	spec := r.spec(name, as)
	spec.Oneshot, spec.Restart.Policy = true, services.Never
	return spec
}

// text returns a small file without the space around it, and whether it exists.
func (r *reading) text(path string) (text string, exists bool) {
	data, err := safefile.ReadText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false
	} else if err != nil {
		r.Problems.add(Broken, path, "cannot read it: %v; it must be a small text file", cause(err))
	}
	return strings.TrimSpace(string(data)), true
}

// number returns the number in a file, or otherwise when there is none.
func (r *reading) number(path string, otherwise int) int {
	text, exists := r.text(path)
	n, err := strconv.ParseUint(text, 10, 31)
	if err == nil {
		return int(n)
	}
	if exists {
		r.Problems.add(Broken, path, "%.40q is not a whole number; write one, or remove the file", text)
	}
	return otherwise
}

func (r *reading) millis(path string, otherwise int) time.Duration {
	return time.Duration(r.number(path, otherwise)) * time.Millisecond
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// cause drops the operation and the path from an error.
func cause(err error) error {
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		return onPath.Err
	}
	return err
}
