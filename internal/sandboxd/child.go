package sandboxd

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/proc"
	"hermes-supervisor/internal/sandboxd/shell"
)

// launch says how to start a child. A stream that is not asked for is /dev/null.
type launch struct {
	dir   string
	env   shell.Env
	login bool
	// With stdout and no stderr, both go to one pipe.
	stdin, stdout, stderr bool
	terminal              *wire.Size
}

// child is a program, or a shell that waits to be fed a line, and this side of its streams.
type child struct {
	process               *proc.Process
	shell                 string
	stdin, stdout, stderr *os.File
	script, reportFile    *os.File
	fed, givenShell       bool
	ledger                *proc.Ledger
}

// spawn starts a shell that waits to be fed.
func (s *server) spawn(l launch) (*child, error) {
	path, err := findShell()
	if err != nil {
		return nil, err
	}
	c, argv := &child{shell: path}, []string{filepath.Base(path)}
	if l.login {
		argv = append(argv, "-l")
	} else if _, set := l.env["SHELL"]; !set && c.isBash() && s.userShell.Load() != nil {
		// Bash would look it up in the user database, which takes a sixth of its start.
		l.env, c.givenShell = maps.Clone(l.env), true
		l.env["SHELL"] = *s.userShell.Load()
	}
	script, err := c.openScript()
	if err == nil {
		defer script.Close()
		err = s.start(c, l, path, append(argv, "-c", shell.Boot), script)
	}
	if err != nil {
		closeAll(c.script, c.reportFile)
		return nil, cannotStart(err)
	}
	return c, nil
}

// start runs a program as the child. It gets the extra files from descriptor 3 on.
func (s *server) start(c *child, l launch, path string, argv []string, extra ...*os.File) error {
	theirs, err := c.openStreams(l)
	defer closeAll(theirs[:]...)
	if err == nil {
		spec := proc.Spec{Path: path, Argv: argv, Env: l.env.Pairs(), Dir: l.dir, Terminal: l.terminal != nil}
		for _, file := range append(theirs[:], extra...) {
			spec.Files = append(spec.Files, file.Fd())
		}
		c.process, err = s.reaper.Start(spec)
	}
	if err != nil {
		closeAll(c.stdin, c.stdout, c.stderr)
		return err
	}
	c.ledger = &s.ledger
	c.ledger.Add(c.process.Tree)
	return nil
}

// openScript makes a shell's report file and the pipe that feeds it, and returns the shell's end.
func (c *child) openScript() (theirs *os.File, err error) {
	// The report lives in memory only: it holds the forwarded secrets.
	fd, err := unix.MemfdCreate("report", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	c.reportFile = os.NewFile(uintptr(fd), "report")
	c.script, theirs, err = pipeToChild()
	return theirs, err
}

// openStreams makes the child's streams and returns its descriptors 0 to 2.
func (c *child) openStreams(l launch) (theirs [3]*os.File, err error) {
	if l.terminal != nil {
		c.stdout, theirs[0], err = openTerminal(*l.terminal)
		c.stdin, theirs[1], theirs[2] = c.stdout, theirs[0], theirs[0]
		return theirs, err
	}
	end := func(wanted bool, pipe func() (*os.File, *os.File, error)) (ours, theirs *os.File) {
		var failure error
		if wanted {
			ours, theirs, failure = pipe()
		} else {
			theirs, failure = os.OpenFile(os.DevNull, os.O_RDWR, 0)
		}
		err = errors.Join(err, failure)
		return ours, theirs
	}
	c.stdin, theirs[0] = end(l.stdin, pipeToChild)
	c.stdout, theirs[1] = end(l.stdout, pipeFromChild)
	theirs[2] = theirs[1]
	if l.stderr {
		c.stderr, theirs[2] = end(true, pipeFromChild)
	}
	return theirs, err
}

func openTerminal(size wire.Size) (ours, theirs *os.File, err error) {
	master, theirs, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer master.Close()
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		ours, err = pollable(fd, "terminal")
	}
	if err == nil {
		err = resize(ours, size)
	}
	return ours, theirs, err
}

func resize(terminal *os.File, size wire.Size) error {
	return control(terminal, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
	})
}

// feed lets the shell run line, after making the definitions.
func (c *child) feed(line string, definitions shell.Definitions) {
	c.fed = true
	run := shell.Run{Line: line, Bash: c.isBash(), HideShell: c.givenShell, Definitions: definitions}
	script := run.Script(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), c.reportFile.Fd()))
	write := func() {
		_, _ = c.script.WriteString(script) // A shell that has died says so by its exit code.
		c.script.Close()
	}
	const anyPipeHolds = 4096
	if len(script) <= anyPipeHolds {
		write()
	} else {
		go write()
	}
}

func (c *child) isBash() bool { return filepath.Base(c.shell) == "bash" }

// ending is why a command ended.
type ending int

const (
	endedItself ending = iota
	endedByTimeout
	endedByCaller
)

// wait waits until finished is closed. On cancel or after timeout it ends the whole tree.
func (c *child) wait(cancel <-chan struct{}, timeout time.Duration, finished <-chan struct{}) ending {
	var expired <-chan time.Time
	if timeout > 0 {
		timer := time.NewTimer(timeout)
		defer timer.Stop()
		expired = timer.C
	}
	how := endedByCaller
	select {
	case <-finished:
		return endedItself
	case <-expired:
		how = endedByTimeout
	case <-cancel:
	}
	c.process.Tree.End()
	return how
}

// maxReport bounds what is read back from a shell.
const maxReport = 16 << 20

func (c *child) report() (shell.Report, bool) {
	data, err := io.ReadAll(io.NewSectionReader(c.reportFile, 0, maxReport))
	if err != nil {
		return shell.Report{}, false
	}
	return shell.ParseReport(data)
}

// close frees all but the output of a child that was fed, which its pumps go on reading.
func (c *child) close() {
	if !c.fed {
		c.process.Tree.End()
		closeAll(c.stdout, c.stderr)
	}
	closeAll(c.stdin, c.script, c.reportFile)
	c.ledger.Remove(c.process.Tree)
}
