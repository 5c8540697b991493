package proc

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"sync"
)

// Ledger keeps the trees of the running commands in a file, so that they can be ended after the
// sandboxd that watched them was killed.
type Ledger struct {
	mu    sync.Mutex
	file  *os.File
	boot  int64
	trees []Tree
}

// Open starts writing to file. It first ends the trees listed there, and says whether the file's
// last writer ran in this same boot of the sandbox.
func (l *Ledger) Open(file *os.File) (sameBoot bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.file, l.boot = file, TreeOf(1).Born
	var boot int64
	var count int
	if _, err := fmt.Fscan(file, &boot, &count); err == nil && boot == l.boot {
		sameBoot = true
		var ending sync.WaitGroup
		for range count {
			var t Tree
			if _, err := fmt.Fscan(file, &t.Leader, &t.Born); err != nil || t.Leader <= 1 {
				break
			}
			ending.Go(t.End)
		}
		ending.Wait()
	}
	l.write()
	return sameBoot
}

// Add records a tree.
func (l *Ledger) Add(t Tree) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trees = append(l.trees, t)
	l.write()
}

// Remove forgets a tree.
func (l *Ledger) Remove(t Tree) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trees = slices.DeleteFunc(l.trees, func(other Tree) bool { return other == t })
	l.write()
}

// Close ends all recorded trees and leaves the file empty.
func (l *Ledger) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	var ending sync.WaitGroup
	for _, t := range l.trees {
		ending.Go(t.End)
	}
	ending.Wait()
	_ = l.file.Truncate(0) // What stays names only trees that are gone.
	l.file = nil
}

// write is one system call, on the path of every command: the count makes truncating needless.
func (l *Ledger) write() {
	var text bytes.Buffer
	fmt.Fprintln(&text, l.boot, len(l.trees))
	for _, t := range l.trees {
		fmt.Fprintln(&text, t.Leader, t.Born)
	}
	_, _ = l.file.WriteAt(text.Bytes(), 0) // A full disk must not stop the command that frees it.
}
