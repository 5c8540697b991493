package privilege

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// ChownAdvice returns how to give a folder to the user whose file rights this process has, or "" if that user
// owns it already or can write it. Only a boot changes owners, because later the service user's processes could
// put something else in a folder's place.
func ChownAdvice(dir string) string {
	uid, _ := unix.SetfsuidRetUid(-1) // With -1 these only return the id.
	gid, _ := unix.SetfsgidRetGid(-1)
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) != nil || int(stat.Uid) == uid || uid == 0 || stat.Mode&0o002 != 0 || (int(stat.Gid) == gid && stat.Mode&0o020 != 0) {
		return ""
	}
	return fmt.Sprintf("%s belongs to uid %d, so run `chown -R %d:%d %s` as root", dir, stat.Uid, uid, gid, dir)
}
