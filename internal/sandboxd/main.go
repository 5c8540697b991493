// Package sandboxd is the program that lives in a sandbox. It needs nothing there but /proc and sh.
package sandboxd

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"hermes-supervisor/internal/sandbox/wire"
	"hermes-supervisor/internal/sandboxd/setup"
)

const usage = `usage: sandboxd keep           keep the container alive, and dial the clients that listen in /.hermes-server
       sandboxd setup          as root, give the container what its mounts hide of the image
       sandboxd confirm        as root, check the mounts and make the links to them
       sandboxd attach [DIR]   connect stdin and stdout to the server, starting it if need be
       sandboxd serve [DIR]    be the server
       sandboxd confine        be the server, with no unix socket in the shared folders
       sandboxd stop [DIR]     end the server and all that it runs
       sandboxd witness PORT   accept connections and close them, for another sandbox to test its network
       sandboxd reach ADDRESS  print whether a witness can be reached
DIR holds the server's socket and state when it does not run in a container of its own.
keep, attach and confine take --shared=FOLDER for each that an isolated agent can reach too.`

// programDir is where a backend puts sandboxd in a container.
const programDir = "/.hermes"

// Main runs sandboxd and returns its exit code.
func Main(args []string) int {
	// Threads count against the sandbox's process limit, and one is enough to move bytes.
	runtime.GOMAXPROCS(1)
	verbs := map[string]func(place) error{"keep": keep, "setup": setUp, "confirm": confirm, "attach": attach, "serve": serve, "confine": confine, "stop": stop}
	var shared []string
	for ; len(args) > 1 && strings.HasPrefix(args[len(args)-1], wire.SharedFlag); args = args[:len(args)-1] {
		shared = append(shared, strings.TrimPrefix(args[len(args)-1], wire.SharedFlag))
	}
	if len(args) == 2 {
		verbs["witness"] = func(place) error { return witness(args[1]) }
		verbs["reach"] = func(place) error { return reach(args[1]) }
	}
	if len(args) == 0 || len(args) > 2 || verbs[args[0]] == nil {
		fmt.Fprintln(os.Stderr, usage)
		return 2
	}
	at := place{dir: programDir + "/state/" + strconv.Itoa(os.Getuid()), contained: true, shared: shared}
	if len(args) == 2 {
		at = place{dir: args[1]}
	}
	var err error
	if self, _ := os.Executable(); self == wire.MountedProgram && args[0] == "keep" {
		err = setup.Install(programDir)
	}
	if err == nil && at.contained && args[0] != "serve" && args[0] != "confine" { // Nothing starts a server but a verb that has just confirmed them.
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
