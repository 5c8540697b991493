package history

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"hermes-supervisor/internal/logs"
	"hermes-supervisor/internal/sys/safefile"
)

// segment is one open file of a log. It stays the same file when rotation renames it.
type segment struct {
	file *os.File
	info fs.FileInfo
	// after is the path of the archive before it, in a dated chain.
	after string
}

// openSegment returns nil if there is no file.
func openSegment(path string) (*segment, error) {
	file, err := safefile.Open(path, os.O_RDONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // A missing log is treated as empty.
	}
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &segment{file: file, info: info}, nil
}

func (s *segment) isAt(path string) bool {
	info, err := safefile.Stat(path)
	return err == nil && os.SameFile(info, s.info)
}

// refresh updates info, and reports whether the file has been deleted.
func (s *segment) refresh() (deleted bool) {
	info, err := s.file.Stat()
	if err != nil {
		return true
	}
	s.info = info
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink == 0
}

func (s *segment) close() {
	if s != nil {
		_ = s.file.Close()
	}
}

// chain lists a log's files in order, for one scheme of naming archives.
type chain interface {
	// live is the path of the file that is being written.
	live() string
	// archives returns the paths of the rotated files, oldest first.
	archives() []string
	// open opens the first file after older, which is a prefix of what archives returned. It returns nil if
	// there is none.
	open(older []string) (*segment, error)
	// next opens the file that follows s, or returns nil. gap reports that files in between may have been
	// deleted.
	next(s *segment) (next *segment, gap bool, err error)
}

func namesIn(dir string) []string {
	f, err := safefile.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(0)
	slices.Sort(names)
	return names
}

// dated is the chain of the supervisor's logs. Its archives are never renamed, and their names sort by age;
// those that s6-log left, "@….s" and "@….u", sort first.
type dated string

func (d dated) live() string { return string(d) }

func (d dated) archives() (paths []string) {
	dir := filepath.Dir(d.live())
	for _, name := range namesIn(dir) {
		if logs.IsArchive(name) || name[0] == '@' && (strings.HasSuffix(name, ".s") || strings.HasSuffix(name, ".u")) {
			paths = append(paths, dir+"/"+name)
		}
	}
	return paths
}

// newer returns the archives that sort after the given path. It lists the folder twice: a listing made during
// rotation can include a name but miss an older one, which a second listing will have.
func (d dated) newer(after string) []string {
	first := d.archives()
	if len(first) == 0 || first[len(first)-1] <= after {
		return nil
	}
	return slices.DeleteFunc(d.archives(), func(path string) bool { return path <= after })
}

func (d dated) open(older []string) (*segment, error) {
	if len(older) == 0 {
		return d.openAfter("")
	}
	return d.openAfter(older[len(older)-1])
}

// openAfter opens the file that follows the given archive. It opens the live file before listing: if the
// listing shows no newer archive, the live file was the right one.
func (d dated) openAfter(after string) (*segment, error) {
	for {
		s, err := openSegment(d.live())
		if newer := d.newer(after); len(newer) > 0 {
			s.close()
			if s, err = openSegment(newer[0]); s == nil && (err == nil || errors.Is(err, safefile.ErrNotRegular)) {
				after = newer[0]
				continue
			}
		}
		if s != nil {
			s.after = after
		}
		return s, err
	}
}

func (d dated) next(s *segment) (*segment, bool, error) {
	if s.isAt(d.live()) {
		return nil, false, nil
	}
	after, newer := s.after, d.newer(s.after)
	if at := slices.IndexFunc(newer, s.isAt); at >= 0 {
		after = newer[at]
	}
	next, err := d.openAfter(after)
	if next == nil || os.SameFile(next.info, s.info) {
		next.close()
		return nil, false, err
	}
	// Archives are deleted oldest first, so while s exists, no later file is missing.
	return next, len(newer) > 0 && s.refresh(), nil
}

// numbered is the chain of Python's RotatingFileHandler and of logrotate: each rotation renames
// every archive, and path.1 is the newest.
type numbered string

func (n numbered) live() string { return string(n) }

func (n numbered) archives() (paths []string) {
	var numbers []int
	for _, name := range namesIn(filepath.Dir(n.live())) {
		if suffix, ok := strings.CutPrefix(name, filepath.Base(n.live())+"."); ok {
			if number, err := strconv.Atoi(suffix); err == nil && strconv.Itoa(number) == suffix {
				numbers = append(numbers, number)
			}
		}
	}
	slices.Sort(numbers)
	for _, number := range slices.Backward(numbers) {
		paths = append(paths, n.live()+"."+strconv.Itoa(number))
	}
	return paths
}

func (n numbered) open(older []string) (*segment, error) {
	paths := append(n.archives(), n.live())
	return openSegment(paths[min(len(older), len(paths)-1)])
}

func (n numbered) next(s *segment) (*segment, bool, error) {
	for !s.isAt(n.live()) {
		paths := append(n.archives(), n.live())
		at := slices.IndexFunc(paths[:len(paths)-1], s.isAt)
		if at < 0 {
			return n.newerThan(s, paths)
		}
		next, err := openSegment(paths[at+1])
		if s.isAt(paths[at]) && (next != nil || err != nil || paths[at+1] == n.live()) {
			return next, false, err
		}
		next.close() // A rotation renamed the files meanwhile.
		if _, err := os.Lstat(paths[at+1]); next == nil && err == nil {
			break // The path may be a dangling link.
		}
	}
	return nil, false, nil
}

// newerThan finds the next file by modification time, for when s is no longer among paths.
func (n numbered) newerThan(s *segment, paths []string) (*segment, bool, error) {
	deleted := s.refresh()
	for _, path := range paths {
		next, err := openSegment(path)
		if err != nil {
			return nil, false, err
		}
		if next != nil && os.SameFile(next.info, s.info) {
			next.close()
			break // s was being renamed.
		}
		if next != nil && (path == n.live() || next.info.ModTime().After(s.info.ModTime())) {
			return next, deleted && path != n.live(), nil
		}
		next.close()
	}
	return nil, false, nil
}
