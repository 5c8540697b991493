package overlay

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"hermes-supervisor/internal/s6/folders"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
)

// copyWorkFolder makes the copy in which a service works. The copy has a supervise folder, which an
// init script may give to the user who is to control the service.
func copyWorkFolder(s folders.Service) error {
	if !s.Copy {
		return nil
	}
	return privilege.AsRoot(func() error {
		source, err := filepath.EvalSymlinks(s.Source)
		if err == nil {
			err = errors.Join(os.MkdirAll(filepath.Dir(s.Process.Dir), 0o755), copyTree(source, s.Process.Dir))
		}
		_ = os.Mkdir(filepath.Join(s.Process.Dir, superviseDir), 0o700) // The source may have had one.
		if filepath.Dir(s.Process.Dir) == paths.S6RCCopies {
			makeExecutable(filepath.Join(s.Process.Dir, "run"))
			makeExecutable(filepath.Join(s.Process.Dir, "finish"))
		}
		return err
	})
}

// makeExecutable does for a copy what s6-rc-compile does, on which some images rely.
func makeExecutable(path string) {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 == 0 {
		_ = os.Chmod(path, info.Mode()|0o111) // Starting it reports a file that is still not executable.
	}
}

// copyTree copies folders, files and links with their modes and owners. A link that leads out of
// the tree leads to the same place from the copy.
func copyTree(from, to string) error {
	return filepath.Walk(from, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		duplicate := filepath.Join(to, path[len(from):])
		switch mode := info.Mode(); {
		case mode.IsDir():
			err = os.Mkdir(duplicate, mode.Perm()|0o700)
		case mode.IsRegular():
			err = copyFile(path, duplicate, mode.Perm())
		case mode.Type() == fs.ModeSymlink:
			err = copyLink(path, duplicate, from)
		}
		if owner, ok := info.Sys().(*syscall.Stat_t); ok && owner.Uid+owner.Gid != 0 {
			_ = os.Lchown(duplicate, int(owner.Uid), int(owner.Gid)) // Only root can, and anyone else needs no other owner.
		}
		return err
	})
}

func copyFile(from, to string, perm fs.FileMode) error {
	in, err := safefile.Open(from, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer in.Close()
	// A child that is forked now would hold the file open for writing, and nobody could run it.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

func copyLink(from, to, tree string) error {
	target, err := os.Readlink(from)
	if err != nil {
		return err
	}
	if whole := filepath.Join(filepath.Dir(from), target); !filepath.IsAbs(target) && !strings.HasPrefix(whole, tree+"/") {
		target = whole
	}
	return os.Symlink(target, to)
}
