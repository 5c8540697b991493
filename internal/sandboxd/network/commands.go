package network

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/proc"
)

const (
	// maxNotices is how many different ones a command gets.
	maxNotices = 8
	// Finding a socket's command reads much of /proc. That may take a tenth of the time, and searchCredit
	// in a burst, so that a flood of refusals slows no command.
	searchShare  = 10
	searchCredit = 5 * time.Second
	// maxScanned bounds the text of a command that is searched for port numbers.
	maxScanned = 64 << 10
)

// command is one that is running, or a job.
type command struct {
	tree    proc.Tree
	words   []wire.Exact
	deliver func(line string)
	notices []string
}

// commands gives each notice to the command whose connection it is about.
type commands struct {
	mu      sync.Mutex
	running []*command

	searching sync.Mutex
	// paidUntil is when the time that searches have taken will have been made up for.
	paidUntil time.Time
}

// Watch collects the notices about a command's connections until stop is called, which returns them.
// deliver, if set, gets each at once.
func (n *Network) Watch(tree proc.Tree, asked wire.Command, deliver func(line string)) (stop func() []string) {
	all, c := &n.commands, &command{tree: tree, words: append([]wire.Exact{asked.Line}, asked.Argv...), deliver: deliver}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.running = append(all.running, c)
	return func() []string {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.running = slices.DeleteFunc(all.running, func(other *command) bool { return other == c })
		return c.notices
	}
}

func (c *command) takesLocked(line string) bool {
	return len(c.notices) < maxNotices && !slices.Contains(c.notices, line)
}

// notify must be called while the client still waits, since only its open socket says whose it is.
func (all *commands) notify(from socket, line string) {
	all.searching.Lock()
	defer all.searching.Unlock()
	all.mu.Lock()
	candidates := slices.DeleteFunc(slices.Clone(all.running), func(c *command) bool { return !c.takesLocked(line) })
	all.mu.Unlock()
	began := time.Now()
	if len(candidates) == 0 || all.paidUntil.Sub(began) > searchCredit {
		return
	}
	owner := findOwner(from, candidates)
	if all.paidUntil.Before(began) {
		all.paidUntil = began
	}
	all.paidUntil = all.paidUntil.Add(searchShare * time.Since(began))
	all.mu.Lock()
	running := slices.Contains(all.running, owner)
	if running {
		owner.notices = append(owner.notices, line)
	}
	all.mu.Unlock()
	if running && owner.deliver != nil {
		owner.deliver(line)
	}
}

// findOwner returns the command that has a socket open. Failing that, it is one with a process whose
// files cannot be seen, such as apt's downloader, which runs as another user.
func findOwner(s socket, candidates []*command) (unseen *command) {
	inodes, _ := readSockets(s.table) // Without the table, nobody is told.
	inode, found := inodes[s.key()]
	if !found {
		return nil
	}
	for _, c := range candidates {
		for _, member := range c.tree.Members() {
			has, err := hasFile(member.PID, "socket:["+inode+"]")
			if has {
				return c
			} else if errors.Is(err, fs.ErrPermission) {
				unseen = c
			}
		}
	}
	return unseen
}

func hasFile(pid int, target string) (bool, error) {
	dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if link, err := os.Readlink(dir + entry.Name()); link == target || errors.Is(err, fs.ErrPermission) {
			return err == nil, err
		}
	}
	return false, err
}

// numbers returns what could be a port in the text of the running commands, the latest command's first.
func (all *commands) numbers() (ports []uint16) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, c := range slices.Backward(all.running) {
		for _, word := range c.words {
			for digits := range strings.FieldsFuncSeq(string(word[:min(len(word), maxScanned)]), func(r rune) bool { return r < '0' || r > '9' }) {
				if port, err := strconv.ParseUint(digits, 10, 16); err == nil && port > 20 && len(ports) < maxPorts && !slices.Contains(ports, uint16(port)) {
					ports = append(ports, uint16(port))
				}
			}
		}
	}
	return ports
}
