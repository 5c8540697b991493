// Command sandboxd is copied into each sandbox, where it runs commands, keeps the shell's state
// and background jobs, and moves files.
package main

import (
	"os"

	"hermes-supervisor/internal/sandboxd"
)

func main() { os.Exit(sandboxd.Main(os.Args[1:])) }
