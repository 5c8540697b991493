package privilege

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/sys/identity"
	"hermes-supervisor/internal/sys/userns"
)

// PrepareVolume creates the data folder if it is missing, makes user the owner of the product's entries in
// it, and checks that user can write there. A failed chown is only a warning, as long as the folder is
// writable. It must run before Confine.
func PrepareVolume(dataDir string, user identity.Identity) (warnings []string, err error) {
	resolved := resolve(dataDir)
	if resolved.end == "/" {
		return nil, exitcode.Errorf(exitcode.BadConfig, "the data folder %q is the root folder; set data_dir or HERMES_HOME to a folder of its own", dataDir)
	}
	var cause error
	switch link := resolved.foreignLink(); {
	case os.Geteuid() != 0 || user.UID == 0:
		cause = os.MkdirAll(dataDir, 0o755)
	case link != "":
		warnings = []string{fmt.Sprintf("owners in %s were not checked, because the link %s does not belong to root", dataDir, link)}
	default:
		warnings, cause = chownVolume(resolved.end, user)
	}
	denied, err := access(dataDir, user)
	if err != nil {
		return nil, err
	}
	if denied != nil {
		return nil, exitcode.With(exitcode.BadConfig, unwritable(dataDir, user, denied, cause))
	}
	return warnings, nil
}

// chownVolume creates and repairs the volume. It returns an error only if the top folder could not be
// created, opened or changed.
func chownVolume(dir string, user identity.Identity) (warnings []string, err error) {
	top, err := makeFolder(dir)
	if err != nil {
		return nil, err
	}
	defer unix.Close(top)
	r := newRepair(dir, user)
	err = r.volume(top)
	return r.warnings(), err
}

// makeFolder opens a folder by a path that has no link in it, making what is missing.
func makeFolder(path string) (int, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Open("/", flags, 0)
	for name := range strings.SplitSeq(path[1:], "/") {
		if err != nil {
			break
		}
		parent := fd
		if fd, err = unix.Openat(parent, name, flags, 0); errors.Is(err, unix.ENOENT) {
			if err = unix.Mkdirat(parent, name, 0o755); err == nil || errors.Is(err, unix.EEXIST) {
				fd, err = unix.Openat(parent, name, flags, 0)
			}
		}
		unix.Close(parent)
	}
	return fd, err
}

// unwritable explains why user cannot write the data folder. cause is the error from creating it or changing
// its owner, if any.
func unwritable(dir string, user identity.Identity, denied, cause error) error {
	problem := fmt.Sprintf("%s cannot write the data folder %s", describe(user), dir)
	chown := fmt.Sprintf("run `chown %d:%d` on the host's folder", user.UID, user.GID)
	var stat unix.Stat_t
	statErr := unix.Stat(dir, &stat)
	confinement := userns.Current().Denial(stat.Uid)
	switch {
	case errors.Is(denied, unix.EROFS) || errors.Is(cause, unix.EROFS):
		return fmt.Errorf("%s: it is read-only; mount a volume there, without :ro", problem)
	case confinement != "" && !errors.Is(statErr, unix.ENOENT):
		return fmt.Errorf("%s: %s", problem, confinement)
	case statErr != nil:
		return fmt.Errorf("%s: %w; mount a volume there, or make the folder and give it to that user", problem, cmp.Or(cause, statErr))
	case !isType(stat, unix.S_IFDIR):
		return fmt.Errorf("%s: it is not a folder; mount a folder or a volume there", problem)
	case int(stat.Uid) == user.UID:
		return fmt.Errorf("%s (mode %04o): %w; run `chmod u+rwx` on it and check the folders above it", problem, stat.Mode&0o7777, denied)
	case os.Geteuid() != 0:
		return fmt.Errorf("%s, which belongs to uid %d; %s, or leave out --user and set HERMES_UID", problem, stat.Uid, chown)
	}
	if fix := Missing(unix.CAP_CHOWN); fix != "" {
		return fmt.Errorf("%s, which belongs to uid %d: %s, or %s", problem, stat.Uid, fix, chown)
	}
	return fmt.Errorf("%s, which belongs to uid %d and could not be given away (%w); %s, or set HERMES_UID to a user who can write it", problem, stat.Uid, cmp.Or(cause, denied), chown)
}
