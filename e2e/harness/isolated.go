package harness

import "strings"

// Isolated returns the flags that turn isolation on, and leave the container only the five capabilities that it needs.
func Isolated() []string {
	return strings.Fields(`-e HERMES_ISOLATION=1 --security-opt no-new-privileges --cap-drop ALL
		--cap-add CHOWN --cap-add SETUID --cap-add SETGID --cap-add KILL --cap-add DAC_OVERRIDE`)
}
