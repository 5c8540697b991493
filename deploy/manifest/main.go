// Command manifest reads a Kubernetes manifest strictly, with Kubernetes' own types, and prints as
// JSON how to run its pod under Docker. It is a module of its own to keep those types out of the product's.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "manifest:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: manifest FILE")
	}
	text, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	m, err := decode(text)
	if err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	return json.NewEncoder(os.Stdout).Encode(forDocker(m.set.Spec))
}
