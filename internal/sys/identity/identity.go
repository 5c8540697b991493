// Package identity describes the user that a process runs as. It looks users up, and passes the service user
// from PID 1 to the shim through a file in the run folder.
package identity

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Service is the name of the image's service user.
const Service = "hermes"

// Identity is a user with its groups.
type Identity struct {
	Name, Home string
	UID, GID   int
	// Groups are the supplementary groups.
	Groups []int
}

// Credential makes a child process run as i.
func (i Identity) Credential() *syscall.Credential {
	groups := make([]uint32, len(i.Groups))
	for n, group := range i.Groups {
		groups[n] = uint32(group)
	}
	// Only root may call setgroups, even with the groups that it already has.
	return &syscall.Credential{Uid: uint32(i.UID), Gid: uint32(i.GID), Groups: groups, NoSetGroups: os.Geteuid() != 0}
}

// Env returns HOME, USER and LOGNAME as NAME=VALUE.
func (i Identity) Env() []string {
	return []string{"HOME=" + i.Home, "USER=" + i.Name, "LOGNAME=" + i.Name}
}

// Encode returns the text of the identity file: uid, gid, groups, name and home, one a line.
// The home comes last, so that it may hold any character.
func (i Identity) Encode() []byte {
	groups := strings.Trim(fmt.Sprint(i.Groups), "[]")
	return fmt.Appendf(nil, "uid=%d\ngid=%d\ngroups=%s\nname=%s\nhome=%s\n", i.UID, i.GID, groups, i.Name, i.Home)
}

// Parse is the inverse of Encode. No field has a default: a missing uid must never be read as root's.
func Parse(data []byte) (Identity, error) {
	text, whole := strings.CutSuffix(string(data), "\n")
	values := strings.SplitN(text, "\n", 5)
	if !whole || len(values) < 5 {
		return Identity{}, errors.New("it is cut short")
	}
	for n, key := range []string{"uid=", "gid=", "groups=", "name=", "home="} {
		var found bool
		if values[n], found = strings.CutPrefix(values[n], key); !found {
			return Identity{}, fmt.Errorf("line %d does not start with %s", n+1, key)
		}
	}
	var ids []int
	for _, word := range append([]string{values[0], values[1]}, strings.Fields(values[2])...) {
		id, ok := parseID(word)
		if !ok {
			return Identity{}, fmt.Errorf("%q is not an id", word)
		}
		ids = append(ids, id)
	}
	return Identity{UID: ids[0], GID: ids[1], Groups: append([]int(nil), ids[2:]...), Name: values[3], Home: values[4]}, nil
}

// Read reads an identity file on behalf of root. The run folder may be somewhere that anyone can write, so
// the ids are trusted only if root owns both the file and its folder. A file with another owner yields that
// owner's ids, with no supplementary groups.
func Read(path string) (Identity, error) {
	// Check the folder first: once it is known to be root's, nobody else can replace it.
	folder, err := os.Lstat(filepath.Dir(path))
	if err != nil {
		return Identity{}, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return Identity{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return Identity{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	if !info.Mode().IsRegular() {
		return Identity{}, fmt.Errorf("%s is not a regular file", path)
	}
	if stat.Uid == 0 && (folder.Sys().(*syscall.Stat_t).Uid != 0 || stat.Mode&0o022 != 0) {
		return Identity{}, fmt.Errorf("%s could have been changed by a user other than root", path)
	}
	data, err := io.ReadAll(io.LimitReader(file, 1<<20))
	if err != nil {
		return Identity{}, err
	}
	id, err := Parse(data)
	if err != nil {
		return Identity{}, fmt.Errorf("%s: %w", path, err)
	}
	if stat.Uid != 0 {
		id.UID, id.GID, id.Groups = int(stat.Uid), int(stat.Gid), nil
	}
	return id, nil
}

// parseID accepts digits only. The kernel takes -1 as "no change", so it and values that wrap to it are
// rejected.
func parseID(word string) (int, bool) {
	id, err := strconv.ParseUint(word, 10, 32)
	return int(id), err == nil && id <= math.MaxInt32
}
