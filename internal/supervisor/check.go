package supervisor

import (
	"fmt"
	"os"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/sys/exitcode"
)

// checkConfig is `/init --check`.
func checkConfig(args []string) int {
	if len(args) > 0 {
		fmt.Fprintln(os.Stderr, "--check takes no argument; SUPERVISOR_CONFIG names the file to check")
		return exitcode.Usage
	}
	c, user, err := load()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return exitCode(err)
	}
	folders, valid := newOverlay(c, user, mode{}, zerolog.Nop()).Check()
	if !valid {
		fmt.Fprint(os.Stderr, folders)
		return exitcode.BadConfig
	}
	defer fmt.Print(folders)
	kind := "a plain init"
	if c.HasGateway() {
		kind = "gateways on " + c.DataDir
	}
	fmt.Printf("The configuration is valid: %s, %d other service(s), service user %s (uid %d).\n", kind, len(c.Specs), user.Name, user.UID)
	for _, file := range c.Sources().Files {
		fmt.Println("  read", file.Path)
	}
	return 0
}
