// Package diskspace says how much room a disk has left, and when that is too little.
package diskspace

import (
	"fmt"
	"math"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"
)

// Room is what is free on a disk. A total of 0 is one that the file system does not count.
type Room struct{ Bytes, AllBytes, Files, AllFiles uint64 }

// Of measures the disk that a path is on.
func Of(path string) (Room, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(path, &disk)
	return Room{disk.Bavail * uint64(disk.Bsize), disk.Blocks * uint64(disk.Bsize), disk.Ffree, disk.Files}, err
}

// Shortage completes "the disk …" if it runs low, and is "" if not. full says that writes fail, or are about to.
func (r Room) Shortage() (shortage string, full bool) {
	bytes := fmt.Sprintf("has %s free, of %s", Size(r.Bytes), Size(r.AllBytes))
	files := fmt.Sprintf("has room for only %d more files (inodes)", r.Files)
	switch {
	case r.AllBytes > 0 && r.Bytes < units.MiB:
		return bytes, true
	case r.AllFiles > 0 && r.Files < 10:
		return files, true
	case r.Bytes < r.fewBytes():
		return bytes, false
	case r.Files < r.fewFiles():
		return files, false
	}
	return "", false
}

func (r Room) fewBytes() uint64 { return min(r.AllBytes/10, units.GiB) }

func (r Room) fewFiles() uint64 { return min(r.AllFiles/10, 10_000) }

// Lasts returns how long a fast writer would need to bring about a shortage: one that writes 1 GiB, or makes
// 50,000 files, each second.
func (r Room) Lasts() time.Duration {
	seconds := uint64(math.MaxInt32)
	if r.AllBytes > 0 {
		seconds = min(seconds, (r.Bytes-min(r.Bytes, r.fewBytes()))/units.GiB)
	}
	if r.AllFiles > 0 {
		seconds = min(seconds, (r.Files-min(r.Files, r.fewFiles()))/50_000)
	}
	return time.Duration(seconds) * time.Second
}

// Size writes a number of bytes for people.
func Size(bytes uint64) string { return units.HumanSizeWithPrecision(float64(bytes), 3) }
