// Package setup gives a container that has just started what its mounts and its user took away
// from the image.
package setup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"hermes-supervisor/internal/sandbox/wire"
)

// Run carries out the wire.Setup in dir, once for each start of the container. A step that fails
// does not stop the others. Any user but root only fills the mounts.
func Run(dir string) error {
	isRoot, note, flags := os.Getuid() == 0, wire.SetupDoneName, os.O_RDWR
	if !isRoot {
		note, flags = filepath.Join("state", note+"."+strconv.Itoa(os.Getuid())), flags|os.O_CREATE
	}
	done, err := os.OpenFile(filepath.Join(dir, note), flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The backend asks for nothing.
	} else if err != nil {
		return err
	}
	defer done.Close()
	if err := syscall.Flock(int(done.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	start := startOfInit()
	if noted, err := io.ReadAll(done); err != nil || string(noted) == start {
		return err
	}
	var plan wire.Setup
	data, err := os.ReadFile(filepath.Join(dir, wire.SetupName))
	if err == nil {
		err = json.Unmarshal(data, &plan)
	}
	if !isRoot {
		plan = wire.Setup{Fill: plan.Fill}
	} else if plan.UserFills {
		plan.Fill = nil
	}
	for i, folder := range plan.Fill {
		err = errors.Join(err, fill(folder, filepath.Join(dir, wire.SetupArchive(i))))
	}
	for _, folder := range plan.Open {
		err = errors.Join(err, os.Chmod(folder, os.ModeSticky|0o777))
	}
	if plan.Account != nil {
		err = errors.Join(err, addAccount("/etc", *plan.Account))
	}
	if plan.TrustGit {
		err = errors.Join(err, trustGit("/etc/gitconfig"))
	}
	return errors.Join(err, os.WriteFile(done.Name(), []byte(start), 0o600))
}

// startOfInit tells one start of the container from the next, by the time at which PID 1 began.
func startOfInit() string {
	const startTime = 19 // among the fields that follow the program's name
	stat, _ := os.ReadFile("/proc/1/stat")
	if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > startTime {
		return fields[startTime]
	}
	return "unknown"
}

// addAccount names a user whom the image does not know. Without that, ssh and whoami refuse to run.
func addAccount(etc string, a wire.Account) error {
	shell := "/bin/bash"
	if _, err := os.Stat(shell); err != nil {
		shell = "/bin/sh"
	}
	return errors.Join(
		addEntry(filepath.Join(etc, "passwd"), a.UID, fmt.Sprintf("%d::%s:%s", a.GID, a.Home, shell)),
		addEntry(filepath.Join(etc, "group"), a.GID, ""))
}

// addEntry adds a line to a passwd or group file, unless one has the id.
func addEntry(file string, id int, rest string) error {
	text, _ := os.ReadFile(file) // A missing file is made.
	name, number := "hermes", strconv.Itoa(id)
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == number {
			return nil
		} else if fields[0] == name {
			name += number
		}
	}
	return appendLines(file, text, name+":x:"+number+":"+rest+"\n")
}

// trustGit writes to the system's file because git ignores the environment for this before 2.38,
// and in the source of a clone.
func trustGit(file string) error {
	const section = "[safe]\n\tdirectory = *\n"
	text, _ := os.ReadFile(file) // A missing file is made.
	if strings.Contains(string(text), section) {
		return nil
	}
	return appendLines(file, text, section)
}

func appendLines(file string, old []byte, lines string) error {
	if len(old) > 0 && old[len(old)-1] != '\n' {
		lines = "\n" + lines
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644) //nolint:gosec // Every user reads these.
	if err != nil {
		return err
	}
	_, err = f.WriteString(lines)
	return errors.Join(err, f.Close())
}
