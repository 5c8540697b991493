package sandboxd

import (
	"errors"
	"os"
	"strconv"
	"syscall"
)

// The server must not need a thread for each thing that it waits on. So every pipe, socket and
// terminal on its side is non-blocking, and File.Fd, which would undo that, is not used on them.

func pollable(fd int, name string) (*os.File, error) {
	if err := syscall.SetNonblock(fd, true); err != nil {
		_ = syscall.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func pipeFromChild() (ours, theirs *os.File, err error) { return pipe(0) }

func pipeToChild() (ours, theirs *os.File, err error) { return pipe(1) }

func pipe(ourEnd int) (ours, theirs *os.File, err error) {
	var fds [2]int
	if err := syscall.Pipe2(fds[:], syscall.O_CLOEXEC); err != nil {
		return nil, nil, err
	}
	theirs = os.NewFile(uintptr(fds[1-ourEnd]), "pipe")
	if ours, err = pollable(fds[ourEnd], "pipe"); err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return ours, theirs, nil
}

// control calls use with a file's descriptor.
func control(file *os.File, use func(fd int) error) error {
	return whenReadable(file, false, use)
}

// whenReadable calls use with a file's descriptor and, with wait, again for as long as it would block.
func whenReadable(file *os.File, wait bool, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	if wait {
		err = raw.Read(func(fd uintptr) bool {
			failure = use(int(fd))
			return !errors.Is(failure, syscall.EAGAIN)
		})
	} else {
		err = raw.Control(func(fd uintptr) { failure = use(int(fd)) })
	}
	return errors.Join(err, failure)
}

// keepDescriptorsFromChildren stops what this process inherited by accident from reaching the
// server, which would hold it open for good.
func keepDescriptorsFromChildren() {
	entries, _ := os.ReadDir("/proc/self/fd") // Without /proc the first command says so.
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		if file != nil {
			file.Close()
		}
	}
}
