package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/diskspace"
	"hermes-supervisor/internal/sys/privilege"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/sys/userns"
	"hermes-supervisor/internal/text/shellquote"
)

const (
	maxStrays   = 20
	walkTimeout = 20 * time.Second
)

func (e *examiner) checkVolume(ctx context.Context) string {
	dir := string(e.Volume)
	if err := unix.Access(dir, unix.R_OK|unix.W_OK|unix.X_OK); err != nil {
		e.unwritable = true
		e.add(unwritable(dir, err))
		return ""
	}
	if anonymous(dir) {
		e.add(Finding{
			Level: Warning, Message: dir + " is a volume without a name, so a new container would start with an empty one",
			Fix: "save the profiles with " + e.command("profile export") + ", and run the container with `-v hermes-data:" + dir + "`",
		})
	}
	free, err := diskspace.Of(dir)
	if err != nil {
		return dir + " is writable"
	}
	if problem, full := free.Shortage(); problem != "" {
		level := Warning
		if full {
			level = Broken
		}
		e.add(Finding{
			Level: level, Message: "the disk of " + dir + " " + problem + "; when it is full, logs are lost and no start or stop is saved" + e.largestSandboxes(ctx),
			Fix: fmt.Sprintf("make room or enlarge the disk: `du -xh -d3 %s | sort -h | tail` shows what is large, and %s erases a profile that is in the trash",
				shellquote.IfNeeded(dir), e.command("profile delete NAME --purge")),
		})
	}
	return fmt.Sprintf("%s is writable, with %s free", dir, diskspace.Size(free.Bytes))
}

func unwritable(dir string, cause error) Finding {
	f := Finding{Level: Broken, Message: fmt.Sprintf("uid %d cannot write %s: %v", os.Geteuid(), dir, cause)}
	var stat unix.Stat_t
	switch err := unix.Stat(dir, &stat); {
	case errors.Is(cause, unix.EROFS):
		f.Fix = "mount the volume without :ro; if it was, the host has found errors on that disk"
	case !errors.Is(err, unix.ENOENT) && userns.Current().Denial(stat.Uid) != "":
		f.Fix = userns.Current().Denial(stat.Uid)
	case err != nil:
		f.Fix = "mount a volume there, or correct HERMES_HOME"
	case int(stat.Uid) != os.Geteuid():
		f.Message += fmt.Sprintf(" (it belongs to uid %d)", stat.Uid)
		f.Fix = localWording().restart + fmt.Sprintf(", which settles the owner; or, as root, run `chown %d:%d %s`", os.Geteuid(), os.Getegid(), shellquote.IfNeeded(dir))
	default:
		f.Fix = "run `chmod u+rwx " + shellquote.IfNeeded(dir) + "`"
	}
	return f
}

// anonymous reports whether dir is a volume that Docker named itself.
func anonymous(dir string) bool {
	mounts, _ := mountinfo.GetMounts(mountinfo.SingleEntryFilter(dir)) // Without the list there is no telling.
	if len(mounts) == 0 || filepath.Base(mounts[0].Root) != "_data" {
		return false
	}
	name := filepath.Base(filepath.Dir(mounts[0].Root))
	return len(name) == 64 && strings.Trim(name, "0123456789abcdef") == ""
}

func (e *examiner) checkOwnership(ctx context.Context) string {
	uid := os.Geteuid()
	if uid == 0 || e.unwritable {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, walkTimeout)
	defer cancel()
	found, complete := 0, true
	privilege.Strays(ctx, string(e.Volume), uid, func(stray privilege.Stray) bool {
		if found++; found > maxStrays {
			complete = false
		} else {
			e.add(e.strayFinding(stray))
		}
		return complete
	})
	if !complete {
		e.add(Finding{Level: Warning, Message: fmt.Sprintf("there are more such files than these %d", maxStrays), Fix: "mend these, and run doctor again"})
	}
	if ctx.Err() != nil {
		return fmt.Sprintf("the files that could be looked at in %v belong to uid %d", walkTimeout, uid)
	}
	return fmt.Sprintf("the profiles and logs belong to uid %d", uid)
}

func (e *examiner) strayFinding(stray privilege.Stray) Finding {
	owner := fmt.Sprintf("uid %d", stray.UID)
	if stray.UID == 0 {
		owner = "root"
	}
	f := Finding{
		Level: Warning, Message: fmt.Sprintf("%s belongs to %s, not to the service user", stray.Path, owner),
		Fix: fmt.Sprintf("as root, run `chown -hR %d:%d %s`", os.Geteuid(), os.Getegid(), shellquote.IfNeeded(stray.Path)),
	}
	if stray.AtBoot {
		f.Fix = localWording().restart + ", which gives it back; or, " + f.Fix
	}
	info, err := os.Lstat(stray.Path)
	// Nothing needs to write a link, or the copy that was kept of a corrupt file.
	if err != nil || info.Mode()&os.ModeSymlink != 0 || strings.Contains(info.Name(), ".corrupt-") {
		return f
	}
	if unix.Access(stray.Path, unix.R_OK) != nil {
		f.Level, f.Message = Broken, f.Message+", who cannot read it"
		return f
	}
	if unix.Access(stray.Path, unix.W_OK) != nil {
		f.Level, f.Message = Broken, f.Message+", who cannot write it"
	}
	// Nothing holds a profile's two settings files open, so a copy can take their place.
	home, name := filepath.Dir(stray.Path), filepath.Base(stray.Path)
	inProfile := home == e.Volume.At(profiles.Default).Home || filepath.Dir(home) == e.Volume.Dir()
	if inProfile && (name == ".env" || name == "config.yaml") && info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 1 {
		f.repair = func(context.Context) (string, error) {
			data, err := safefile.Read(stray.Path)
			if err == nil {
				err = safefile.Write(stray.Path, data, info.Mode().Perm()|0o600)
			}
			return "replaced " + stray.Path + " with a copy that belongs to the service user", err
		}
	}
	return f
}
