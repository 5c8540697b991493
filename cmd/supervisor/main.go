// Command supervisor is /init: the container's PID 1.
package main

import (
	"os"

	"hermes-supervisor/internal/supervisor"
)

func main() { os.Exit(supervisor.Main(os.Args[1:])) }
