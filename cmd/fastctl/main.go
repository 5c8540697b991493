// Command fastctl is hermesctl's fast path: the usual case of `hermes sandbox exec` and `hermes health`.
//
// It lives for a moment, so the runtime need not read the container's CPU limit.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
package main

import (
	"os"

	"hermes-supervisor/internal/cli/fast"
)

func main() { os.Exit(fast.Main(os.Args)) }
