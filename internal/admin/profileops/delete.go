package profileops

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sandbox/backend"
	"hermes-supervisor/internal/sys/safefile"
)

// Delete stops a profile's gateway, removes its sandboxes, and moves its folder and logs to the trash.
func (o *Ops) Delete(ctx context.Context, name string) (Deleted, error) {
	p, release, err := o.retire(ctx, name, false)
	if err != nil {
		return Deleted{}, err
	}
	defer release()
	d, err := o.newTrashEntry(p.Name)
	if err == nil {
		err = move(p.Home, filepath.Join(d.Path, trashedHome))
	}
	if err != nil {
		_ = safefile.Remove(d.Path)
		return d, fmt.Errorf("cannot put %s in the trash: %w; to erase it instead, add --purge", p.Name, cause(err))
	}
	o.forgetPause(p.Name)
	o.movePackages(ctx, p.Name, o.homeIn(d.Path), filepath.Base(d.Path))
	o.moveLogs(o.logsOf(p.Name), filepath.Join(d.Path, trashedLogs))
	o.moveLogs(o.auditOf(p.Name), filepath.Join(d.Path, trashedAudit))
	return d, nil
}

// Purge is Delete without the trash. When no profile has the name, it erases the deleted ones that had.
func (o *Ops) Purge(ctx context.Context, name string) error {
	p, release, err := o.retire(ctx, name, true)
	if unknown, ok := errors.AsType[*profiles.UnknownError](err); ok {
		return o.purgeTrash(ctx, unknown)
	} else if err != nil {
		return err
	}
	if dir := readable(p).SandboxDir; within(p.Home, dir) == "" && exists(dir) {
		o.warnf("%s (terminal.sandbox_dir) is outside the profile, and is kept", dir)
	}
	if target, err := os.Readlink(p.Home); err == nil {
		o.warnf("%s is a link; the folder that it leads to, %s, is kept", p.Home, target)
	}
	// A rename needs no room on the disk, and no half-erased profile is ever seen.
	remains := filepath.Join(o.volume.Dir(), workPrefix+p.Name+"-"+rand.Text())
	done, _ := claim(p.Home)
	defer done()
	if err := move(p.Home, remains); err != nil {
		release()
		return err
	}
	o.forgetPause(p.Name)
	o.movePackages(ctx, p.Name, remains, "")
	err = errors.Join(safefile.RemoveAll(o.logsOf(p.Name)), safefile.RemoveAll(o.auditOf(p.Name)))
	release()
	if err = errors.Join(err, o.erase(ctx, remains)); err != nil {
		return fmt.Errorf("%s is deleted, but not all of it is erased (later profile commands try again): %w", p.Name, err)
	}
	return nil
}

func (o *Ops) purgeTrash(ctx context.Context, unknown *profiles.UnknownError) error {
	all, err := o.trash()
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(d Deleted) bool { return d.Name != unknown.Name })
	if len(all) == 0 {
		return unknown
	}
	for _, d := range all {
		// Workspaces on another machine outlast the trash, and only this folder's .env may say where they are.
		p := profiles.Profile{Name: d.Name, Home: o.homeIn(d.Path)}
		if backend.RemoteWorkspaces(ctx, o.owner(p), readable(p)) != "" {
			if removeErr := o.removeSandboxes(ctx, p, true); removeErr != nil {
				o.warnf("workspaces of %s may stay on its engine: %v", d.Name, errors.Unwrap(removeErr))
			}
		}
		err = errors.Join(err, o.erase(ctx, d.Path))
	}
	return err
}

// retire returns a profile whose gateway is stopped and whose containers are gone.
func (o *Ops) retire(ctx context.Context, name string, purge bool) (p profiles.Profile, release func(), err error) {
	if err := o.begin(ctx); err != nil {
		return p, nil, err
	}
	if p, err = o.existing(name, "deleted"); err != nil {
		return p, nil, err
	}
	if err := checkNoMount(p); err != nil {
		return p, nil, err
	}
	if err := o.removeThroughServer(ctx, p, purge); err != nil {
		return p, nil, err
	}
	if release, err = o.hold(ctx, p.Name); err != nil {
		return p, nil, err
	}
	// Another command may have had the hold before us.
	if _, err = o.volume.Get(p.Name); err == nil {
		err = o.removeSandboxes(ctx, p, purge)
	}
	if err != nil {
		release()
		return p, nil, err
	}
	return p, release, nil
}

// checkNoMount keeps an erase from reaching into a folder that was only lent to the profile.
func checkNoMount(p profiles.Profile) error {
	parent, err := filepath.EvalSymlinks(filepath.Dir(p.Home))
	if err != nil {
		return err
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Join(parent, p.Name))) // Without /proc there is no telling.
	if len(mounts) > 0 {
		return fmt.Errorf("%s is mounted into this container, and is not ours to move or erase; run the container without that mount first", mounts[0].Mountpoint)
	}
	return nil
}
