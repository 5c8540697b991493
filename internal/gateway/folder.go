package gateway

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/safefile"
)

// folderWatch tells of a change to the files of one folder. It uses dnotify, which signals, because
// each of many gateways would use up one of the user's few inotify instances.
type folderWatch struct {
	folder  *os.File
	changed chan os.Signal
}

func watchFolder(path string) folderWatch {
	w := folderWatch{changed: make(chan os.Signal, 1)}
	w.folder, _ = safefile.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0) // Without it arm fails.
	signal.Notify(w.changed, syscall.SIGIO)
	return w
}

// arm asks for one signal, at the next change. It reports whether the kernel will send it.
func (w folderWatch) arm() bool {
	const modify, create, remove, attrib = 0x2, 0x4, 0x8, 0x20 // DN_* in fcntl(2). A rename is a remove and a create.
	_, err := unix.FcntlInt(w.folder.Fd(), unix.F_NOTIFY, modify|create|remove|attrib)
	return err == nil
}

func (w folderWatch) close() {
	_ = w.folder.Close()
	signal.Stop(w.changed)
}
