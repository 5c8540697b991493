package profiles

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// OwnerFile is the entry at the top of the volume that says who owns it.
const OwnerFile = ".supervisor.lock"

// Holder identifies the supervisor that owns a volume. It is zero if that supervisor could not write
// OwnerFile.
type Holder struct {
	Host  string    `json:"host"`
	PID   int       `json:"pid"`
	Since time.Time `json:"since"`
}

func (h Holder) String() string {
	if h.Host == "" {
		return "another supervisor"
	}
	return fmt.Sprintf("the supervisor on host %.64q (pid %d, since %s)", h.Host, h.PID, timestamp(h.Since))
}

// HeldError says that another supervisor owns the volume.
type HeldError struct {
	Volume Volume
	Holder Holder
}

func (e *HeldError) Error() string {
	return fmt.Sprintf("the data volume %s is held by %s", e.Volume, e.Holder)
}

// Ownership is the right to run a volume's gateways. It ends with Release or with the process, and must stay
// referenced until then.
//
// It consists of two locks. The lock on the folder cannot be lost by deleting or replacing a file. The lock
// on OwnerFile is visible to other machines, whereas NFS keeps a folder's lock local.
type Ownership struct {
	folder, file *os.File
}

// TryOwn takes the volume, or returns a *HeldError and writes nothing. It does not wait for an owner.
func (v Volume) TryOwn() (*Ownership, error) {
	folder, err := v.openFolder()
	if err != nil {
		return nil, err
	}
	own := &Ownership{folder: folder}
	if !lockedByOther(folder) {
		// If the file cannot be created, as on a full disk, rely on the folder's lock alone.
		if own.file = v.openOwnerFile(); own.file == nil {
			return own, nil
		}
		if !lockedByOther(own.file) {
			own.writeHolder()
			return own, nil
		}
	}
	own.Release()
	return nil, &HeldError{Volume: v, Holder: v.readHolder()}
}

// Release lets another supervisor take the volume.
func (o *Ownership) Release() {
	if o.file != nil {
		release(o.file)
	}
	release(o.folder)
}

// Owner says whether a supervisor owns the volume now, and which. It writes nothing.
func (v Volume) Owner() (holder Holder, held bool, err error) {
	folder, err := v.openFolder()
	if err != nil {
		return Holder{}, false, err
	}
	defer release(folder)
	held = busy(folder, syscall.LOCK_SH)
	if file, err := safefile.Open(v.ownerFile(), os.O_RDONLY|syscall.O_NOFOLLOW, 0); err == nil {
		defer release(file)
		held = held || busy(file, syscall.LOCK_SH)
	}
	if held {
		holder = v.readHolder()
	}
	return holder, held, nil
}

// lockedByOther takes the exclusive lock, or returns true if an owner holds it. A shared lock is only a brief
// call of Owner, so it waits for that.
func lockedByOther(f *os.File) bool {
	for range 1000 {
		if !busy(f, syscall.LOCK_EX) {
			return false
		}
		if busy(f, syscall.LOCK_SH) {
			return true
		}
		_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
		time.Sleep(2 * time.Millisecond)
	}
	return true
}

func (v Volume) ownerFile() string { return filepath.Join(string(v), OwnerFile) }

func (v Volume) openFolder() (*os.File, error) {
	folder, err := os.OpenFile(string(v), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot lock the data volume: %w", err)
	}
	return folder, nil
}

// openOwnerFile opens OwnerFile, replacing an entry that it cannot open, such as a link or a file that root
// owns.
func (v Volume) openOwnerFile() *os.File {
	const flags = os.O_RDWR | os.O_CREATE | syscall.O_NOFOLLOW
	f, err := safefile.Open(v.ownerFile(), flags, 0o644)
	if err != nil && os.Remove(v.ownerFile()) == nil {
		f, _ = safefile.Open(v.ownerFile(), flags, 0o644)
	}
	return f
}

// writeHolder records this supervisor in OwnerFile, for other supervisors' messages. Ownership does not
// depend on it.
func (o *Ownership) writeHolder() {
	host, _ := os.Hostname()
	note, err := json.Marshal(Holder{Host: host, PID: os.Getpid(), Since: time.Now().UTC().Truncate(time.Second)})
	if err == nil && o.file.Truncate(0) == nil {
		_, _ = o.file.Write(append(note, '\n'))
	}
}

func (v Volume) readHolder() Holder {
	var holder Holder
	if data, err := safefile.Read(v.ownerFile()); err != nil || json.Unmarshal(data, &holder) != nil {
		return Holder{}
	}
	return holder
}
