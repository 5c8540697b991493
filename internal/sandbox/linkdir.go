package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// LinkDir is a folder with a file for each preview link, named by its token. So revoking one is a
// removal, which needs no lock and no free space, and a damaged file costs only its own link.
type LinkDir string

// read returns the links that are in force, oldest first, and removes those that have expired.
// Beside an error it returns those that it could read, so that they can still be revoked.
func (d LinkDir) read() (links []Link, failure error) {
	entries, err := safefile.ReadDir(string(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the links: %w", err)
	}
	links = []Link{}
	for _, entry := range entries {
		if link, err := d.Find(entry.Name()); err == nil {
			links = append(links, link)
		} else if CodeOf(err) != CodeNotFound {
			failure = err
		}
	}
	slices.SortFunc(links, func(a, b Link) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return links, failure
}

// Find returns the link with this token. One that is not in force is CodeNotFound.
func (d LinkDir) Find(token string) (Link, error) {
	errGone := Errorf(CodeNotFound, "there is no such link")
	if clean, ok := TokenOf(token); !ok || clean != token || d == "" {
		return Link{}, errGone
	}
	data, err := safefile.Read(d.path(token))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, safefile.ErrNotRegular) || errors.Is(err, safefile.ErrTooLarge) {
		return Link{}, errGone
	} else if err != nil {
		return Link{}, d.failed("read", err)
	}
	var link Link
	if json.Unmarshal(data, &link) != nil || link.Token != token || !time.Now().Before(link.ExpiresAt) {
		_ = safefile.Remove(d.path(token)) // If it stays, it is refused again.
		return Link{}, errGone
	}
	return link, nil
}

func (d LinkDir) path(token string) string { return filepath.Join(string(d), token) }

// failed keeps only the system's reason, because a file's name is a token.
func (d LinkDir) failed(action string, err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		errno = syscall.EIO
	}
	code := CodeFailed
	if errno == syscall.ENOSPC || errno == syscall.EDQUOT {
		code = CodeNoSpace
	}
	return Errorf(code, "cannot %s a link in %s: %w", action, d, errno)
}

func (d LinkDir) add(link Link) error {
	links, err := d.read()
	if err != nil {
		return err
	}
	if len(links) >= MaxLinks {
		return Errorf(CodeTooManyLinks, "this profile has %d links, which is the limit; revoke some with `hermes sandbox unexpose`", MaxLinks)
	}
	data, err := json.Marshal(link)
	if err == nil {
		err = safefile.MakeDirs(filepath.Dir(string(d)), string(d))
	}
	if err == nil {
		err = safefile.Write(d.path(link.Token), data, 0o600)
	}
	if err != nil {
		return d.failed("save", err)
	}
	return nil
}

// remove returns the links that it removed, also beside an error.
func (d LinkDir) remove(which LinkFilter) (removed []Link, err error) {
	links, err := d.read()
	for _, link := range links {
		if !which.matches(link) {
			continue
		}
		if err := safefile.Remove(d.path(link.Token)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return removed, d.failed("remove", err)
		}
		removed = append(removed, link)
	}
	if len(removed) > 0 {
		err = errors.Join(err, safefile.SyncDir(string(d)))
	}
	return removed, err
}
