package sandboxd

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/tarstream"
	"hermes-supervisor/internal/sandbox/wire"
)

// offDisk is a request's streams. The request holds a slot of the disk semaphore, and gives it up while it
// waits for the client.
type offDisk struct {
	disk semaphore
	in   io.Reader
	out  io.Writer
}

func (o offDisk) Read(p []byte) (int, error) {
	o.disk.release()
	defer o.disk.acquire()
	return o.in.Read(p)
}

func (o offDisk) Write(p []byte) (int, error) {
	o.disk.release()
	defer o.disk.acquire()
	return o.out.Write(p)
}

func (s *server) handleFile(c *channel) (done wire.Done, err error) {
	s.disk.acquire()
	defer s.disk.release()
	path := s.pathOf(c.request)
	client := offDisk{disk: s.disk, in: &inputReader{channel: c}, out: c.out.Stream(wire.KindStdout)}
	switch c.request.Op {
	case wire.OpStat:
		done.File, err = stat(path)
		return done, cannot("find", path, err)
	case wire.OpRead:
		return done, cannot("read", path, readFile(path, client))
	case wire.OpWrite:
		if err = s.writeFile(path, client); err == nil {
			done.File, err = stat(path)
		}
		return done, cannot("write", path, err)
	case wire.OpList:
		return done, cannot("list", path, s.list(path, c.out))
	case wire.OpRemove:
		return done, cannot("remove", path, remove(path, c.request.Recursive))
	case wire.OpReadTar:
		buffered := bufio.NewWriterSize(client, wire.MaxPayload)
		if err := tarstream.Pack(buffered, path, filepath.Clean("./"+filepath.Base(path))); err != nil {
			return done, fmt.Errorf("cannot copy out of the sandbox: %w", err)
		}
		return done, buffered.Flush()
	case wire.OpWriteTar:
		if err := tarstream.Unpack(client, path); err != nil {
			return done, fmt.Errorf("cannot copy into the sandbox: %w", err)
		}
		_, err = io.Copy(io.Discard, client) // tar pads its output, and dies if that is not read.
		return done, err
	}
	return done, failuref(syscall.EINVAL, "unknown operation %q", c.request.Op)
}

// pathOf returns the absolute path that a request names.
func (s *server) pathOf(request wire.Request) string {
	shellDir, _ := folder(s.shell.current(), request.Start)
	return resolve(shellDir, string(request.Path))
}

func cannot(verb, path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s %.500s: %w", verb, path, cause(err))
}

func stat(path string) (wire.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return wire.File{}, err
	}
	return describe(path, info), nil
}

func describe(path string, info fs.FileInfo) wire.File {
	file := wire.File{Path: path, Mode: info.Mode(), Size: info.Size(), Modified: info.ModTime().UnixNano()}
	if info.Mode().Type() == fs.ModeSymlink {
		file.Target, _ = os.Readlink(path) // It may have just been removed.
	}
	return file
}

func requireRegular(path string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return syscall.EISDIR
	case !info.Mode().IsRegular():
		return failuref(syscall.EINVAL, "%.500s is not a regular file", path)
	}
	return nil
}

func readFile(path string, w io.Writer) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := requireRegular(path, info); err != nil {
		return err
	}
	chunk := wire.NewChunk()
	defer chunk.Release()
	_, err = io.CopyBuffer(w, struct{ io.Reader }{file}, chunk.Payload())
	return err
}

// writable follows links to the file that a write to path would change, which need not exist.
func writable(path string) (string, fs.FileInfo, error) {
	const maxLinks = 40
	for range maxLinks {
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, nil, nil
		}
		if err != nil {
			return "", nil, err
		}
		if info.Mode().Type() != fs.ModeSymlink {
			if err := requireRegular(path, info); err != nil {
				return "", nil, err
			}
			return path, info, syscall.Access(path, unix.W_OK)
		}
		dir, dirErr := filepath.EvalSymlinks(filepath.Dir(path))
		if path, err = os.Readlink(path); err != nil || dirErr != nil {
			return "", nil, errors.Join(err, dirErr)
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
	}
	return "", nil, syscall.ELOOP
}

// list sends a folder's entries as it reads them, so that a huge one takes no more memory.
func (s *server) list(path string, out *wire.Writer) error {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		infos, err := dir.Readdir(256)
		for _, info := range infos {
			entry := describe(filepath.Join(path, info.Name()), info)
			s.disk.release()
			err := wire.Send(out, wire.KindEntry, entry)
			s.disk.acquire()
			if err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func remove(path string, recursive bool) error {
	if _, err := os.Lstat(path); err != nil {
		return err
	}
	if recursive && path != "/" {
		return os.RemoveAll(path)
	}
	return os.Remove(path)
}
