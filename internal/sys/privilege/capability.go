package privilege

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
)

// Missing returns "" if this process has a capability, and otherwise a message that names it and the fix. It
// knows the five that the supervisor uses: unix.CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_KILL, CAP_SETGID and
// CAP_SETUID.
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

// CheckSignals fails when this process could start a service as user but never stop it.
func CheckSignals(user identity.Identity) error {
	if fix := Missing(unix.CAP_KILL); fix != "" && user.UID != os.Geteuid() {
		return exitcode.Errorf(exitcode.BadConfig, "services that run as %s could not be stopped: %s", describe(user), fix)
	}
	return nil
}

// GiveFolder makes a folder that root owns writable by user. Without CAP_CHOWN it changes only the group,
// which an owner may set to any group that it belongs to.
func GiveFolder(dir string, user identity.Identity) error {
	if os.Lchown(dir, user.UID, user.GID) == nil {
		return nil
	}
	if err := syscall.Setgroups(user.Groups); err != nil {
		return cannotBecome(user, unix.CAP_SETGID, err)
	}
	if err := os.Lchown(dir, -1, user.GID); err != nil {
		return cannotBecome(user, unix.CAP_CHOWN, err)
	}
	return os.Chmod(dir, 0o770)
}
