// Command hermesctl is every `hermes …` command, the built-in gateway and the dashboard.
package main

import (
	"os"

	"hermes-supervisor/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[0], os.Args[1:])) }
