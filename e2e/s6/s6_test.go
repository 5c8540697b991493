//go:build e2e

// Package s6 boots images in the styles that are written for s6-overlay, with our tree in its place.
package s6

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"hermes-supervisor/e2e/harness"
)

const rc = "etc/s6-overlay/s6-rc.d/"

// tree maps paths in an image, without the first slash, to their text.
type tree map[string]string

// swapped builds an image as its author would: the base, then steps, our tree, and the files.
func swapped(t *testing.T, base, steps string, files tree) string {
	t.Helper()
	context := map[string]string{"root/.keep": ""}
	for path, text := range files {
		context["root/"+path] = text
	}
	return harness.Build(t, "FROM "+base+"\n"+steps+"\nCOPY --from="+harness.Image()+" /opt/hermes/overlay/ /\nCOPY root/ /\nENTRYPOINT [\"/init\"]\n", context)
}

func options(image string, env ...string) harness.Options {
	return harness.Options{Image: image, Env: env, NoData: true}
}

func with(o harness.Options, flags []string, command ...string) harness.Options {
	o.Flags, o.Command = flags, command
	return o
}

// sh and contenv return a script.
func sh(lines string) string      { return "#!/bin/sh\n" + lines + "\n" }
func contenv(lines string) string { return "#!/command/with-contenv sh\n" + lines + "\n" }

// daemon is the end of a script that runs until TERM, and says so.
func daemon(name string) string {
	return "trap 'kill $!; echo " + name + " stops; exit 0' TERM; sleep 1000 & echo " + name + " runs; wait"
}

func merged(trees ...tree) tree {
	all := tree{}
	for _, one := range trees {
		maps.Copy(all, one)
	}
	return all
}

// inOrder requires these lines in a text, in this order.
func inOrder(t *testing.T, text string, want ...string) {
	t.Helper()
	rest := strings.Split(text, "\n")
	for _, line := range want {
		i := slices.Index(rest, line)
		if i < 0 {
			t.Fatalf("the line %q is missing or early in:\n%s", line, text)
		}
		rest = rest[i+1:]
	}
}

func lacks(t *testing.T, result harness.Result, text string) {
	t.Helper()
	if strings.Contains(result.Stdout+result.Stderr, text) {
		t.Errorf("%q must not be in %s", text, result)
	}
}
