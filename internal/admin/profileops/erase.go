package profileops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sys/safefile"
)

// workPrefix starts the name of a folder in profiles/ that is being built or erased. It is on the
// profiles' own file system, and no profile can have such a name.
const workPrefix = ".work-"

const sweepEvery = 6 * time.Hour

// newDraft makes a folder in which to build a profile, locked against a sweep until done.
func (o *Ops) newDraft() (dir string, done func(), err error) {
	if err := safefile.MkdirAll(o.volume.Dir(), 0o755); err != nil {
		return "", nil, err
	}
	if dir, err = os.MkdirTemp(o.volume.Dir(), workPrefix); err != nil {
		return "", nil, err
	}
	done, _ = claim(dir) // Nobody sweeps a folder this young.
	return dir, done, nil
}

// claim locks a folder unless another process is working on it.
func claim(dir string) (done func(), ok bool) {
	f, err := safefile.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return func() {}, true
	}
	err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	return func() { _ = f.Close() }, !errors.Is(err, syscall.EWOULDBLOCK)
}

// KeepSwept erases expired trash now and every few hours until ctx ends, so that it also goes on a
// volume whose profiles nobody changes. Any number of processes may do so at once.
func (o *Ops) KeepSwept(ctx context.Context) {
	for {
		o.sweepTrash(ctx)
		o.sweepExports()
		select {
		case <-time.After(sweepEvery):
		case <-ctx.Done():
			return
		}
	}
}

// sweep erases expired trash, and what a killed command left half built or half erased.
func (o *Ops) sweep(ctx context.Context) {
	o.sweepTrash(ctx)
	o.sweepExports()
	entries, _ := safefile.ReadDir(o.volume.Dir())
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), workPrefix) {
			continue
		}
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > time.Minute {
			o.eraseUnclaimed(ctx, filepath.Join(o.volume.Dir(), e.Name()))
		}
	}
}

func (o *Ops) sweepTrash(ctx context.Context) {
	trash, _ := o.trash() // What cannot be listed cannot be swept.
	for _, d := range trash {
		if time.Now().After(d.Expires) {
			o.eraseUnclaimed(ctx, d.Path)
		}
	}
}

func (o *Ops) eraseUnclaimed(ctx context.Context, dir string) {
	done, ok := claim(dir)
	defer done()
	if !ok {
		return
	}
	if err := o.erase(ctx, dir); err != nil {
		o.warnf("%v", err)
	}
}

// erase removes a tree that is no longer in use, with what a sandbox made in it as root.
// It follows no link.
func (o *Ops) erase(ctx context.Context, dir string) error {
	if home := o.homeIn(dir); home != dir {
		o.movePackages(ctx, filepath.Base(dir), home, "")
	}
	remove := func() error {
		if err := removeEnvLast(dir, o.homeIn(dir)); !errors.Is(err, fs.ErrPermission) {
			return err
		}
		makeWritable(dir)
		return removeEnvLast(dir, o.homeIn(dir))
	}
	err := remove()
	if errors.Is(err, fs.ErrPermission) {
		if err := o.reclaim(ctx, dir); err != nil {
			return fmt.Errorf("%s holds files that only root can remove, and removing them through a container failed: %w", dir, err)
		}
		err = remove()
	}
	if err != nil {
		return fmt.Errorf("cannot erase %s: %w", dir, err)
	}
	return nil
}

// homeIn returns the profile's folder in a folder of the trash, or else dir itself.
func (o *Ops) homeIn(dir string) string {
	if filepath.Dir(dir) == filepath.Join(string(o.volume), trashFolder) {
		return filepath.Join(dir, trashedHome)
	}
	return dir
}

// removeEnvLast keeps the profile's .env while anything else is left, because it may name the
// engine through which the rest can be removed.
func removeEnvLast(dir, home string) (err error) {
	if info, statErr := os.Lstat(home); statErr == nil && info.IsDir() {
		entries, _ := safefile.ReadDir(home) // RemoveAll reports a folder that cannot be read.
		for _, e := range entries {
			if e.Name() != ".env" {
				err = cmp.Or(err, safefile.RemoveAll(filepath.Join(home, e.Name())))
			}
		}
	}
	if err != nil {
		return err
	}
	return safefile.RemoveAll(dir)
}

// reclaim takes over root's files through the erased profile's own engine, or else the default profile's.
func (o *Ops) reclaim(ctx context.Context, dir string) (err error) {
	for _, home := range []string{o.homeIn(dir), string(o.volume)} {
		rootFiles := backend.OpenRootFiles(o.owner(profiles.Profile{Name: profiles.Default, Home: home}))
		err = rootFiles.Reclaim(ctx, dir)
		_ = rootFiles.Close(ctx) // The reaper removes a container that stays.
		if err == nil {
			break
		}
	}
	return err
}

// makeWritable opens up the read-only folders that are ours, such as those of Go's module cache.
func makeWritable(dir string) {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return
	}
	if root, err := safefile.OpenRoot(dir); err == nil {
		openUp(root)
	}
}

// openUp closes root. Folders that refuse are left for the removal to report.
func openUp(root *os.Root) {
	defer root.Close()
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, e := range entries {
		if !e.IsDir() {
			continue
		}
		_ = root.Chmod(e.Name(), 0o700)
		if sub, err := root.OpenRoot(e.Name()); err == nil {
			openUp(sub)
		}
	}
}
