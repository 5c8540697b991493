package profileops

import (
	"bytes"
	"context"
	_ "embed" // For the new profile's config.yaml.
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/profiles/export"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/sys/safefile"
)

//go:embed config.yaml
var configTemplate []byte

const envTemplate = "# This profile's secrets, as NAME=value. Add one with: hermesctl secret set NAME\n"

// Create makes an empty profile, registered and down. Of callers that race, one succeeds and the
// others get an *ExistsError.
func (o *Ops) Create(ctx context.Context, name string) (profiles.Profile, error) {
	p, err := o.vacancy(name)
	if err != nil {
		return p, err
	}
	return o.build(ctx, func(string) (profiles.Profile, error) { return p, nil })
}

// Clone makes a profile from another's settings, secrets and other files, without its workspaces.
func (o *Ops) Clone(ctx context.Context, source, name string) (profiles.Profile, export.Report, error) {
	var report export.Report
	from, err := o.volume.Get(source)
	if err != nil {
		return from, report, err
	}
	p, err := o.vacancy(name)
	if err != nil {
		return p, report, err
	}
	p, err = o.build(ctx, func(dir string) (profiles.Profile, error) {
		r, w := io.Pipe()
		unpacked := make(chan error)
		go func() {
			_, err := export.Unpack(ctx, r, export.Target{
				Dir: dir, Accept: func(string) error { return nil }, Exclude: runFileReason, TrustLinks: true,
			})
			r.CloseWithError(err)
			unpacked <- err
		}()
		var packErr error
		report, packErr = o.pack(ctx, w, from, selection{secrets: true})
		w.CloseWithError(packErr)
		if err := <-unpacked; packErr == nil {
			return p, err
		}
		return p, packErr
	})
	if dir := readable(p).SandboxDir; err == nil && within(p.Home, dir) == "" {
		o.warnf("it would share the workspaces in %s; give it its own with: hermes -p %s config unset terminal.sandbox_dir", dir, p.Name)
	}
	return p, report, err
}

// build lets fill write a profile out of sight, and then puts it in its place.
func (o *Ops) build(ctx context.Context, fill func(dir string) (profiles.Profile, error)) (profiles.Profile, error) {
	if err := o.begin(ctx); err != nil {
		return profiles.Profile{}, err
	}
	dir, done, err := o.newDraft()
	if err != nil {
		return profiles.Profile{}, fmt.Errorf("cannot make a folder in %s: %w", o.volume.Dir(), cause(err))
	}
	defer done()
	p, err := fill(dir)
	if err == nil {
		err = furnish(profiles.Profile{Home: dir})
	}
	if err == nil {
		err = o.moveTo(dir, p)
	}
	if err != nil {
		return p, errors.Join(err, safefile.RemoveAll(dir))
	}
	_ = o.supervisor.ScanProfiles(ctx) // Left alone, it finds the folder within 2 s.
	return p, nil
}

// newConfig names the backend, as Hermes Agent needs it to, unless that would override root's default.
func newConfig() []byte {
	if defaults, _ := policy.DefaultsInForce(); defaults["backend"].Value != "" { // The profile's first command reports an error.
		return bytes.Replace(configTemplate, []byte("  backend:"), []byte("  # backend:"), 1)
	}
	return configTemplate
}

// furnish adds what a profile lacks, and makes its private parts private.
func furnish(p profiles.Profile) error {
	for _, file := range []struct {
		path    string
		content []byte
		perm    fs.FileMode
	}{{p.ConfigFile(), newConfig(), 0o644}, {p.EnvFile(), []byte(envTemplate), 0o600}} {
		if _, err := os.Lstat(file.path); err == nil {
			continue
		}
		if err := safefile.Write(file.path, file.content, file.perm); err != nil {
			return fmt.Errorf("cannot write the profile's %s: %w", filepath.Base(file.path), cause(err))
		}
	}
	for _, path := range []string{p.EnvFile(), filepath.Join(p.Home, "sandboxes")} {
		if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink == 0 {
			if err := safefile.Chmod(path, info.Mode().Perm()&0o700|0o600); err != nil {
				return err
			}
		}
	}
	return errors.Join(safefile.Chmod(p.Home, 0o755), safefile.SyncDir(p.Home))
}

// moveTo makes dir the profile's folder. The kernel refuses to rename onto a folder that holds
// anything, which decides a race.
func (o *Ops) moveTo(dir string, p profiles.Profile) error {
	if err := move(dir, p.Home); err != nil {
		if taken := o.checkFree(p); taken != nil {
			return taken
		}
		return err
	}
	return nil
}

// move renames durably, making the folder that the target is in.
func move(from, to string) error {
	err := safefile.MkdirAll(filepath.Dir(to), 0o755)
	if err == nil {
		err = safefile.Rename(from, to)
	}
	if err != nil {
		return fmt.Errorf("cannot move %s to %s: %w", from, to, cause(err))
	}
	// The move has happened, and callers must go on as if it had.
	_ = safefile.SyncDir(filepath.Dir(to))
	return nil
}

// cause drops the paths from a system call's error.
func cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}
