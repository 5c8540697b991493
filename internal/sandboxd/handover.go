package sandboxd

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/shell"
)

// handoverVariable tells a new server how many files it inherits, from descriptor 3 on: a handover
// as JSON, and then the pipes that background processes print to.
const handoverVariable = "SANDBOXD_HANDOVER"

// handover is what a server knew, and did not keep in its folder.
type handover struct {
	// Welcome is the news that no client has had yet.
	Welcome wire.Welcome
	// Shell is a shell.Report. It has the values that are kept off the disk.
	Shell wire.Exact
	pipes []*os.File
}

// retireTimeout bounds each of the two waits for an old server: for its answer, and for its end.
const retireTimeout = 4 * time.Second

// retire ends an idle server, and returns the files for the next one to inherit. If they cannot
// all be had, it leaves the server running and returns none.
func retire(at place, server *os.File, pid int) []*os.File {
	h := interview(at, server)
	server.Close()
	fd, err := unix.MemfdCreate("handover", unix.MFD_CLOEXEC) // It may hold secrets.
	if err != nil {
		return nil
	}
	note := os.NewFile(uintptr(fd), "handover")
	pipes, err := reopenPipes(pid)
	files := append([]*os.File{note}, pipes...)
	if errors.Join(err, json.NewEncoder(note).Encode(h)) != nil {
		closeAll(files...)
		return nil
	}
	_ = syscall.Kill(pid, syscall.SIGTERM) // If it is gone, so much the better.
	for deadline := time.Now().Add(retireTimeout); len(openFiles(pid)) > 0; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It must not end later, under a client.
			break
		}
	}
	return files
}

// reopenPipes opens the pipes that a server reads. With no reader, a process that a command left
// running would die of SIGPIPE when it next printed.
func reopenPipes(pid int) (pipes []*os.File, err error) {
	for path, target := range openFiles(pid) {
		// The link's mode is the one that the descriptor was opened with.
		if link, err := os.Lstat(path); err != nil || !strings.HasPrefix(target, "pipe:") || link.Mode()&0o200 != 0 {
			continue
		}
		pipe, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			pipes = append(pipes, pipe)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return pipes, err
		}
	}
	return pipes, nil
}

// interview is a server's last client. If it fails, the next server has the state that is on disk.
func interview(at place, server *os.File) (h handover) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return h
	}
	conn := os.NewFile(uintptr(fds[0]), "client")
	defer conn.Close()
	if errors.Join(sendStream(server, fds[1], fds[1]), syscall.Close(fds[1]), conn.SetDeadline(time.Now().Add(retireTimeout))) != nil {
		return h
	}
	client, welcome, err := wire.Dial(conn)
	if err != nil {
		return h
	}
	defer client.Close()
	h.Welcome = welcome
	output := outputOf(client, wire.Request{
		Op: wire.OpExec, Start: loadState(at.path(shellName)).Start,
		Command: wire.Command{Line: `command printf '\0'; ` + shell.PrintReport, Stateless: true},
	})
	_, report, _ := strings.Cut(output, "\x00") // A BASH_ENV file may have printed first.
	h.Shell = wire.Exact(report)
	return h
}

// outputOf runs a command, and returns as much of its stdout as arrives.
func outputOf(client *wire.Client, request wire.Request) string {
	stream, err := client.OpenStream()
	if err != nil {
		return ""
	}
	defer stream.Close()
	in, out := wire.NewReader(stream, wire.MaxPayload), wire.NewWriter(stream)
	if errors.Join(wire.Send(out, wire.KindRequest, request), out.Signal(wire.KindGo)) != nil {
		return ""
	}
	var output strings.Builder
	for output.Len() < maxReport {
		frame, err := in.Next()
		if err != nil || frame.Kind == wire.KindDone || frame.Kind == wire.KindFailure {
			break
		}
		if frame.Kind == wire.KindStdout {
			output.Write(frame.Payload)
		}
	}
	return output.String()
}

// readHandover takes what this server inherited, if anything, and hides it from commands.
func readHandover() (h handover) {
	count, _ := strconv.Atoi(os.Getenv(handoverVariable))
	_ = os.Unsetenv(handoverVariable)
	for i := range count {
		fd := syscall.Stderr + 1 + i
		syscall.CloseOnExec(fd)
		if i == 0 {
			note := os.NewFile(uintptr(fd), "handover")
			_ = json.NewDecoder(io.NewSectionReader(note, 0, 2*maxReport)).Decode(&h) // Without it, the folder's state holds.
			note.Close()
		} else if pipe, err := pollable(fd, "pipe"); err == nil {
			h.pipes = append(h.pipes, pipe)
		}
	}
	return h
}

// takeOver carries on where the server before this one stopped.
func (s *server) takeOver(h handover) {
	for _, pipe := range h.pipes {
		go func() {
			defer pipe.Close()
			_, _ = io.Copy(io.Discard, pipe)
		}()
	}
	s.welcome.Restarted = s.welcome.Restarted || h.Welcome.Restarted
	s.welcome.LostJobs = append(s.welcome.LostJobs, h.Welcome.LostJobs...)
	if report, ok := shell.ParseReport([]byte(h.Shell)); ok {
		s.shell.restore(report)
	}
}
