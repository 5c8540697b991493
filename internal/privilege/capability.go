package privilege

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Missing returns "" when this process has a capability, and otherwise words that name it and
// the fix. It knows the five that the supervisor uses: unix.CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_KILL,
// CAP_SETGID and CAP_SETUID.
func Missing(capability int) string {
	var sets [2]unix.CapUserData
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	if unix.Capget(&header, &sets[0]) != nil || sets[0].Permitted&(1<<capability) != 0 {
		return ""
	}
	name := map[int]string{
		unix.CAP_CHOWN: "CHOWN", unix.CAP_DAC_OVERRIDE: "DAC_OVERRIDE", unix.CAP_KILL: "KILL",
		unix.CAP_SETGID: "SETGID", unix.CAP_SETUID: "SETUID",
	}[capability]
	return fmt.Sprintf("the capability CAP_%s is missing; add --cap-add %[1]s", name)
}
