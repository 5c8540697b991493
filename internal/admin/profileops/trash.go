package profileops

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/suggest"
)

// TrashLife is how long a deleted profile can be restored.
const TrashLife = 7 * 24 * time.Hour

// A deleted profile is .trash/<name>.<time>/{profile,logs,audit}.
const (
	trashFolder  = ".trash"
	trashTime    = "20060102T150405.000000Z"
	trashedHome  = "profile"
	trashedLogs  = "logs"
	trashedAudit = "audit"
)

// Deleted is a profile in the trash.
type Deleted struct {
	Name    string    `json:"name"`
	At      time.Time `json:"deleted_at"`
	Expires time.Time `json:"expires_at"`
	Path    string    `json:"path"`
}

// Trash lists the profiles that can be restored, the latest first.
func (o *Ops) Trash() ([]Deleted, error) {
	all, err := o.trash()
	return slices.DeleteFunc(all, func(d Deleted) bool {
		return time.Now().After(d.Expires) || !exists(filepath.Join(d.Path, trashedHome))
	}), err
}

// trash lists all that we put in the trash, and nothing that someone else did.
func (o *Ops) trash() ([]Deleted, error) {
	dir := filepath.Join(string(o.volume), trashFolder)
	entries, err := safefile.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot list the deleted profiles: %w", err)
	}
	all := []Deleted{}
	for _, e := range entries {
		name, stamp, _ := strings.Cut(e.Name(), ".")
		if at, err := time.Parse(trashTime, stamp); err == nil && e.IsDir() {
			all = append(all, Deleted{Name: name, At: at, Expires: at.Add(TrashLife), Path: filepath.Join(dir, e.Name())})
		}
	}
	slices.SortFunc(all, func(a, b Deleted) int { return b.At.Compare(a.At) })
	return all, nil
}

func (o *Ops) newTrashEntry(name string) (Deleted, error) {
	now := time.Now().UTC()
	path := filepath.Join(string(o.volume), trashFolder, name+"."+now.Format(trashTime))
	return Deleted{Name: name, At: now, Expires: now.Add(TrashLife), Path: path}, safefile.MkdirAll(path, 0o700)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (o *Ops) logsOf(name string) string { return paths.GatewayLogs(string(o.volume), name) }

func (o *Ops) auditOf(name string) string { return paths.AuditLogs(string(o.volume), name) }

// Restore brings back the latest deleted profile of this name, down. With newName it takes that name.
func (o *Ops) Restore(ctx context.Context, name, newName string) (profiles.Profile, error) {
	d, err := o.findDeleted(name)
	if err != nil {
		return profiles.Profile{}, err
	}
	p := o.volume.At(d.Name)
	if newName != "" {
		if p, err = o.vacancy(newName); err != nil {
			return p, err
		}
	} else if err := o.checkFree(p); err != nil {
		return p, fmt.Errorf("the name %s is in use again; restore it under another with: hermes profile restore %s --name NEW", d.Name, d.Name)
	}
	if err := o.begin(ctx); err != nil {
		return p, err
	}
	release, err := o.hold(ctx, p.Name)
	if err != nil {
		return p, err
	}
	defer release()
	home := filepath.Join(d.Path, trashedHome)
	if err := (profiles.Profile{Home: home}).SettleIntent(false); err != nil {
		return p, err
	}
	if err := o.moveTo(home, p); err != nil {
		return p, err
	}
	o.movePackages(ctx, filepath.Base(d.Path), p.Home, p.Name)
	o.moveLogs(filepath.Join(d.Path, trashedLogs), o.logsOf(p.Name))
	o.moveLogs(filepath.Join(d.Path, trashedAudit), o.auditOf(p.Name))
	_ = safefile.Remove(d.Path) // Logs that could not follow stay until they expire.
	// A profile that is a relative link led nowhere while it was in the trash.
	return p, p.SettleIntent(false)
}

func (o *Ops) findDeleted(typed string) (Deleted, error) {
	name, err := profiles.CleanName(typed)
	if err != nil {
		return Deleted{}, err
	}
	all, err := o.Trash()
	if err != nil {
		return Deleted{}, err
	}
	var names []string
	for _, d := range all {
		if d.Name == name {
			return d, nil
		}
		names = append(names, d.Name)
	}
	return Deleted{}, fmt.Errorf("no profile %q was deleted in the last 7 days%s; see: hermes profile list --deleted", name, suggest.Hint(name, names))
}

// moveLogs lets a log folder follow its profile. Logs that an earlier profile left at the target go to the trash.
func (o *Ops) moveLogs(from, to string) {
	if !exists(from) {
		return
	}
	var err error
	if exists(to) && safefile.Remove(to) != nil {
		var d Deleted
		if d, err = o.newTrashEntry(filepath.Base(to)); err == nil {
			err = move(to, filepath.Join(d.Path, trashedLogs))
		}
	}
	if err == nil {
		err = move(from, to)
	}
	if err != nil {
		o.warnf("the logs stay in %s: %v", from, err)
	}
}
