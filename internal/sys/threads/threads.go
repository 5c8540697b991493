// Package threads keeps a Go program alive at the process limit, where it dies if it needs a new thread.
package threads

import (
	"runtime"
	"sync"
)

// Reserve has the runtime make n threads now. It keeps idle threads, and reuses them.
func Reserve(n int) {
	var made, released sync.WaitGroup
	made.Add(n)
	for range n {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			made.Done()
			made.Wait()
		})
	}
	released.Wait()
}
