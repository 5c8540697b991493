package reaper

import "golang.org/x/sys/unix"

// ReserveDescriptors has the kernel make room for count descriptors. Left alone, it doubles its
// table from 64 as they are opened, and in a process with threads each doubling waits some 15 ms.
// Room that is not used costs a fork nothing.
func ReserveDescriptors(count int) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return
	}
	if fd, err := unix.FcntlInt(uintptr(unix.Stdin), unix.F_DUPFD_CLOEXEC, int(min(uint64(count), limit.Cur))-1); err == nil {
		unix.Close(fd)
	}
}
