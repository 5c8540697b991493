// Package sandboxd is the program that lives in a sandbox. It needs nothing there but /proc and sh.
package sandboxd

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/proc"
	"hermes-supervisor/internal/sandboxd/setup"
	"hermes-supervisor/internal/sys/threads"
)

const usage = `usage: sandboxd keep           keep the container alive
       sandboxd setup          as root, give the container what its mounts hide of the image
       sandboxd confirm        as root, check the mounts and make the links to them
       sandboxd attach [DIR]   connect stdin and stdout to the server, starting it if need be
       sandboxd serve [DIR]    be the server
       sandboxd stop [DIR]     end the server and all that it runs
       sandboxd witness PORT   accept connections and close them, for another sandbox to test its network
       sandboxd reach ADDRESS  print whether a witness can be reached
DIR holds the server's socket and state when it does not run in a container of its own.`

// programDir is where a backend puts sandboxd in a container.
const programDir = "/.hermes"

// Main runs sandboxd and returns its exit code.
func Main(args []string) int {
	// Threads count against the sandbox's process limit, and one is enough to move bytes.
	runtime.GOMAXPROCS(1)
	verbs := map[string]func(place) error{"keep": keep, "setup": setUp, "confirm": confirm, "attach": attach, "serve": serve, "stop": stop}
	if len(args) == 2 {
		verbs["witness"] = func(place) error { return witness(args[1]) }
		verbs["reach"] = func(place) error { return reach(args[1]) }
	}
	if len(args) == 0 || len(args) > 2 || verbs[args[0]] == nil {
		fmt.Fprintln(os.Stderr, usage)
		return 2
	}
	at := place{dir: programDir + "/state/" + strconv.Itoa(os.Getuid()), contained: true}
	if len(args) == 2 {
		at = place{dir: args[1]}
	}
	var err error
	if at.contained && args[0] != "serve" { // Nothing starts a server but a verb that has just confirmed them.
		err = setup.Confirm(programDir)
	}
	if err == nil {
		err = verbs[args[0]](at)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "sandboxd %s: %v\n", args[0], err)
		return 1
	}
	return 0
}

func setUp(place) error { return setup.Run(programDir) }

func confirm(place) error {
	err := setup.Link(programDir)
	if err == nil {
		_, err = fmt.Println(wire.Confirmed)
	}
	return err
}

// keep only waits until it is told to stop, so that no fault of the server ends the container.
func keep(at place) error {
	stopped := make(chan os.Signal, 1)
	signal.Notify(stopped, syscall.SIGTERM, syscall.SIGINT)
	proc.NewReaper()
	threads.Reserve(1)
	// The server starts while the engine is still preparing the first attach. Under an image's own
	// init it is left to that attach, since this process may have another user or environment.
	// So it is for any user but root, whose login shell must not be read before the backend has run setup.
	if init, _ := os.ReadFile("/proc/1/comm"); at.contained && os.Getuid() == 0 && string(init) == "docker-init\n" {
		_ = startServer(at, nil) // The attach tries again, and says what is wrong.
	}
	<-stopped
	return nil
}
