package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// A file is named DAY.NUMBER.jsonl, so that names sort by age. None is ever renamed, which lets
// processes share the newest with no more than a lock on it.
const (
	suffix       = ".jsonl"
	maxFileBytes = 4 << 20
	// minFiles is the least number of files that MaxBytes is divided into.
	minFiles = 16
)

// listFiles returns the folder's files of records, oldest first. A missing folder has none.
func listFiles(dir string) ([]fs.FileInfo, error) {
	entries, err := safefile.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && strings.HasSuffix(entry.Name(), suffix) {
			files = append(files, info)
		}
	}
	return files, err
}

func (p Policy) fileBytes() int64 {
	if p.MaxBytes == 0 {
		return maxFileBytes
	}
	return min(maxFileBytes, p.MaxBytes/minFiles)
}

// currentName returns the file to write to: the day's last, or the one after it if that is full.
func currentName(files []fs.FileInfo, day string, limit int64) string {
	next := 1
	for _, file := range files {
		if number, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(file.Name(), day+"."), suffix)); err == nil && strings.HasPrefix(file.Name(), day) {
			if next = number; file.Size() >= limit {
				next++
			}
		}
	}
	return fmt.Sprintf("%s.%06d%s", day, next, suffix)
}

// writtenBy returns a time after which a file was not written, even if its own time has been set back.
func writtenBy(file fs.FileInfo) time.Time {
	date, _, _ := strings.Cut(file.Name(), ".")
	if day, err := time.Parse(time.DateOnly, date); err == nil && file.ModTime().Before(day.AddDate(0, 0, 1)) {
		return day.AddDate(0, 0, 1)
	}
	return file.ModTime()
}

func (p Policy) lastWrite(file fs.FileInfo) time.Time {
	if p.Isolated {
		return writtenBy(file)
	}
	return file.ModTime()
}

// expired returns the files to remove. It leaves room for the newest to fill up, and to end with a long line.
func expired(files []fs.FileInfo, policy Policy, now time.Time) (names []string) {
	room := policy.MaxBytes - 2*policy.fileBytes()
	for i := len(files) - 1; i >= 0; i-- {
		newest := i == len(files)-1
		if !newest {
			room -= files[i].Size()
		}
		if policy.MaxAge > 0 && now.Sub(policy.lastWrite(files[i])) > policy.MaxAge || policy.MaxBytes > 0 && room < 0 && !newest {
			names = append(names, files[i].Name())
		}
	}
	return names
}

// appender adds lines to a folder's newest file.
type appender struct {
	dir, home string
	file      *os.File
	opened    fs.FileInfo
	day       string
	// size is the file's size after this process last wrote to it.
	size int64
	// prunedFor holds the limits that the folder was last pruned to.
	prunedFor [2]int64
	// checkCounter says that the counter of lost lines may be above zero.
	checkCounter bool
}

var errStale = errors.New("the file is full, or is no longer there")

func (a *appender) append(line []byte, policy Policy) error {
	day := time.Now().UTC().Format(time.DateOnly)
	if a.day != day || a.prunedFor != policy.limits() {
		a.close()
	}
	for attempt := 1; ; attempt++ {
		if a.file == nil {
			if err := a.open(day, policy); err != nil {
				return err
			}
		}
		// Other processes may fill each new file first. Rather than lose the line, let one grow.
		err := a.write(line, policy.fileBytes(), attempt < 4)
		if !errors.Is(err, errStale) || attempt == 8 {
			return err
		}
		a.close()
	}
}

func (p Policy) limits() [2]int64 { return [2]int64{int64(p.MaxAge), p.MaxBytes} }

func (a *appender) open(day string, policy Policy) error {
	if _, err := os.Stat(a.home); err != nil {
		return err
	}
	// The folder above holds the other logs, and is not private.
	if err := safefile.MkdirAll(filepath.Dir(filepath.Dir(a.dir)), 0o755); err != nil {
		return err
	}
	if err := safefile.MkdirAll(a.dir, 0o700); err != nil {
		return err
	}
	a.prune(policy) // On a full disk this may make the room for a new file.
	files, err := listFiles(a.dir)
	if err != nil {
		return err
	}
	file, err := safefile.Open(filepath.Join(a.dir, currentName(files, day, policy.fileBytes())), os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	if a.opened, err = file.Stat(); err != nil {
		_ = file.Close()
		return err
	}
	a.file, a.day, a.size, a.checkCounter = file, day, 0, true
	a.prune(policy) // The file before it is no longer the newest.
	return nil
}

// write adds the whole line or none of it.
func (a *appender) write(line []byte, limit int64, obeyLimit bool) error {
	fd := int(a.file.Fd())
	if err := syscall.Flock(fd, syscall.LOCK_EX); err != nil {
		return &fs.PathError{Op: "lock", Path: a.file.Name(), Err: err}
	}
	defer func() { _ = syscall.Flock(fd, syscall.LOCK_UN) }()
	info, err := os.Lstat(a.file.Name())
	if err != nil || !os.SameFile(info, a.opened) || obeyLimit && info.Size() >= limit {
		return errStale
	}
	if last := []byte{'\n'}; info.Size() != a.size && info.Size() > 0 {
		// A power cut can leave half a line, which must not swallow this one.
		if _, _ = a.file.ReadAt(last, info.Size()-1); last[0] != '\n' {
			line = append([]byte{'\n'}, line...)
		}
	}
	if n, err := a.file.Write(line); err != nil {
		if n > 0 {
			_ = a.file.Truncate(info.Size()) // If this fails, the next line starts with a newline.
		}
		return err
	}
	a.size = info.Size() + int64(len(line))
	return nil
}

func (a *appender) prune(policy Policy) {
	files, _ := listFiles(a.dir) // A folder that cannot be read fails the write, which is reported.
	for _, name := range expired(files, policy, time.Now()) {
		_ = safefile.Remove(filepath.Join(a.dir, name)) // Another process may have been first.
	}
	a.prunedFor = policy.limits()
}

func (a *appender) close() {
	if a.file != nil {
		_ = a.file.Close()
		a.file = nil
	}
}
