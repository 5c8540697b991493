package sandboxd

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/text/search"
)

const (
	// searchSlots is how many searches run at once. Each may hold a few megabytes.
	searchSlots = 4
	// listBatch is how many of a folder's entries a search holds, and so sorts, at a time.
	listBatch = 10_000
)

func (s *server) search(c *channel) (wire.Done, error) {
	compiled, err := search.Compile(c.request.Search)
	if err != nil {
		return wire.Done{}, failuref(syscall.EINVAL, "%v", err)
	}
	s.searching.acquire()
	chunk := wire.NewChunk()
	s.disk.acquire()
	root := s.pathOf(c.request)
	s.disk.release()
	result, err := compiled.Run(c.left, &diskTree{disk: s.disk, buffer: chunk.Payload()}, root, string(c.request.Path))
	chunk.Release()
	s.searching.release()
	if err != nil {
		return wire.Done{}, cannot("find", root, err)
	}
	for _, line := range result.Lines {
		if err := wire.Send(c.out, wire.KindEntry, line); err != nil {
			return wire.Done{}, err
		}
	}
	result.Lines = nil
	return wire.Done{Search: result}, nil
}

// diskTree is the sandbox's files. It holds a disk slot for one system call at a time, so that a long search does
// not keep other requests waiting.
type diskTree struct {
	disk   semaphore
	buffer []byte
	// folder is the one being listed, and fd its descriptor. Opening a file from there saves a walk of its path.
	folder string
	fd     int
}

func onDisk[T any](disk semaphore, call func() (T, error)) (T, error) {
	disk.acquire()
	defer disk.release()
	for {
		if result, err := call(); !errors.Is(err, syscall.EINTR) {
			return result, err
		}
	}
}

func (t *diskTree) Type(path string) (fs.FileMode, error) {
	file, err := onDisk(t.disk, func() (wire.File, error) { return stat(path) })
	return file.Mode.Type(), err
}

func (t *diskTree) List(path string, each func([]search.Entry) error) error {
	dir, err := onDisk(t.disk, func() (*os.File, error) { return os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0) })
	if err != nil {
		return cannot("list", path, err)
	}
	defer dir.Close()
	defer func(folder string, fd int) { t.folder, t.fd = folder, fd }(t.folder, t.fd)
	t.folder, t.fd = path+"/", int(dir.Fd())
	for {
		batch, err := onDisk(t.disk, func() ([]fs.DirEntry, error) { return dir.ReadDir(listBatch) })
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return cannot("list", path, err)
		}
		entries := make([]search.Entry, len(batch))
		for i, entry := range batch {
			entries[i] = search.Entry{Name: entry.Name(), Type: entry.Type()}
		}
		if err := each(entries); err != nil {
			return err
		}
	}
}

// Read uses no os.File, which would double the system calls for a small file.
func (t *diskTree) Read(path string, w io.Writer) error {
	from, name := unix.AT_FDCWD, path
	if below, inFolder := strings.CutPrefix(path, t.folder); inFolder && t.folder != "" {
		from, name = t.fd, below
	}
	fd, err := onDisk(t.disk, func() (int, error) {
		return syscall.Openat(from, name, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY|syscall.O_CLOEXEC, 0)
	})
	if err != nil {
		return cannot("read", path, err)
	}
	defer syscall.Close(fd)
	for {
		n, err := onDisk(t.disk, func() (int, error) { return syscall.Read(fd, t.buffer) })
		if n <= 0 {
			return cannot("read", path, err)
		}
		if _, err := w.Write(t.buffer[:n]); err != nil {
			return err
		}
	}
}
