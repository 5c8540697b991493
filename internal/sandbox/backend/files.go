package backend

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"

	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/safefile"
)

// RemoveProfile removes a profile's sandboxes on every backend, including those that it no longer uses.
func RemoveProfile(ctx context.Context, profile Profile, s settings.Settings, removal driver.Removal) (err error) {
	for _, kind := range Kinds() {
		d := New(kind, profile)
		err = errors.Join(err, d.RemoveProfile(ctx, s, removal))
		_ = d.Close(ctx) // It made nothing.
	}
	return err
}

// Workspaces maps each task to its workspace on this machine. The chosen backend's comes before another's.
func Workspaces(s settings.Settings) map[string]string {
	workspaces := map[string]string{}
	for _, kind := range Kinds() {
		dir := filepath.Join(s.SandboxDir, kind.Name)
		tasks, _ := safefile.ReadDir(dir) // It appears with the first sandbox.
		for _, task := range tasks {
			if task.IsDir() && (kind.Name == s.Backend || workspaces[task.Name()] == "") {
				workspaces[task.Name()] = filepath.Join(dir, task.Name(), "workspace")
			}
		}
	}
	return workspaces
}

// RemoteWorkspaces completes "the workspaces are …" if the chosen backend keeps them on another
// machine, and is empty if not.
func RemoteWorkspaces(ctx context.Context, profile Profile, s settings.Settings) string {
	kind, found := Find(s.Backend)
	if !found {
		return ""
	}
	d := New(kind, profile)
	defer d.Close(ctx)
	return d.RemoteWorkspaces(s)
}

// IsRunState reports whether a path, relative to the sandbox folder, is a backend's record of a running sandbox.
func IsRunState(path string) bool {
	return slices.ContainsFunc(Kinds(), func(kind driver.Kind) bool {
		matches, _ := filepath.Match(kind.RunState, path) // The patterns are well formed.
		return matches && kind.RunState != ""
	})
}

// RootFiles reaches the files that sandboxes left as root. It must be closed.
type RootFiles struct{ drivers []driver.Driver }

// OpenRootFiles returns the way to such files through a profile's engines. It touches nothing.
func OpenRootFiles(profile Profile) RootFiles {
	var r RootFiles
	for _, kind := range Kinds() {
		r.drivers = append(r.drivers, New(kind, profile))
	}
	return r
}

// Reclaim gives everything in a folder that no sandbox uses to this process's user.
func (r RootFiles) Reclaim(ctx context.Context, dir string) error {
	return r.try(func(files driver.RootFiles) error { return files.Reclaim(ctx, dir) })
}

// ReadTar returns a tar of a folder, whose names start with the folder's own.
func (r RootFiles) ReadTar(ctx context.Context, dir string) (archive io.ReadCloser, err error) {
	err = r.try(func(files driver.RootFiles) (err error) {
		archive, err = files.ReadTar(ctx, dir)
		return err
	})
	return archive, err
}

// try calls each backend that can act as root, until one succeeds.
func (r RootFiles) try(call func(driver.RootFiles) error) (failures error) {
	for _, d := range r.drivers {
		if files, ok := d.(driver.RootFiles); ok {
			err := call(files)
			if err == nil {
				return nil
			}
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

// Close removes whatever the calls left on an engine.
func (r RootFiles) Close(ctx context.Context) (err error) {
	for _, d := range r.drivers {
		err = errors.Join(err, d.Close(ctx))
	}
	return err
}
