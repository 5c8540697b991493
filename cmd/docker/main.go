// Command docker stands in for the docker CLI under Hermes Agent, and sends the agent's commands to
// its profile's sandbox server.
//
// It lives for a moment, so the runtime need not read the container's CPU limit.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
package main

import (
	"os"

	"hermes-supervisor/internal/cli/standin"
)

func main() { os.Exit(standin.Main(os.Args[1:])) }
