// Command s6tools is each program in /command. The name by which it is called says which.
package main

import (
	"os"
	"runtime"

	"hermes-supervisor/internal/s6/tools"
)

func main() {
	// What a thread was given, such as a signal at its parent's death, lasts only if that thread execs.
	runtime.LockOSThread()
	os.Exit(tools.Main(os.Args))
}
