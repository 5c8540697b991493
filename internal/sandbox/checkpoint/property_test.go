package checkpoint_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/testutil/check"
)

// oddNames has neighbours of "/" in byte order, since a walk and a sorted list must agree on those.
var oddNames = []string{
	"a", "a.b", "a-", "a0", "A", " ", "-rf", "new\nline", "tab\t", "\xff\xfe", "é", "e\u0301", "日本", "*", `back\slash`, "...", ".git", "shell", "workspace",
	strings.Repeat("long", 63),
}

// mutator changes a tree at random. Few names make one path a file, a folder and a link in turn.
type mutator struct {
	*rand.Rand
	roots []string
}

func (m mutator) existing(wanted func(fs.FileMode) bool) string {
	paths := []string{""}
	for _, root := range m.roots {
		_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
			if err == nil && wanted(d.Type()) && len(path) < 2000 {
				paths = append(paths, path)
			}
			return err
		})
	}
	return paths[min(1+m.IntN(len(paths)), len(paths)-1)]
}

func (m mutator) fresh() string {
	path := filepath.Join(m.existing(fs.FileMode.IsDir), oddNames[m.IntN(len(oddNames))])
	_ = os.RemoveAll(path)
	return path
}

func (m mutator) bytes() []byte {
	data := make([]byte, []int{0, 1, 100, 4096, 65536, 70_000, 600_000}[m.IntN(7)])
	if m.IntN(5) > 0 {
		_, _ = rand.NewChaCha8([32]byte{byte(m.IntN(4))}).Read(data)
	}
	return data
}

func (m mutator) writeAt(path string, offset int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(m.bytes(), offset)
	return errors.Join(err, f.Close())
}

// step may fail, as when it moves a folder into itself. That is one change less.
func (m mutator) step() {
	file, anything := m.existing(fs.FileMode.IsRegular), m.existing(func(fs.FileMode) bool { return true })
	isRoot := anything == m.roots[0] || anything == m.roots[1]
	switch m.IntN(15) {
	case 0, 1:
		_ = os.Mkdir(m.fresh(), 0o755)
	case 2, 3:
		_ = m.writeAt(m.fresh(), 0)
	case 4:
		_ = m.writeAt(m.fresh(), m.Int64N(1<<20))
	case 5:
		_ = m.writeAt(file, m.Int64N(200_000))
	case 6:
		_ = os.Truncate(file, m.Int64N(1<<19))
	case 7:
		_ = os.Symlink([]string{"..", "a", "missing/\xff", anything}[m.IntN(4)], m.fresh())
	case 8:
		_ = os.Link(file, m.fresh())
	case 9:
		_ = unix.Mkfifo(m.fresh(), 0o640)
	case 10:
		_ = unix.Chmod(m.existing(func(mode fs.FileMode) bool { return mode != fs.ModeSymlink }), m.Uint32N(0o10000))
	case 11:
		_ = os.Lchown(anything, []int{0, 1000, 70_000}[m.IntN(3)], m.IntN(3))
	case 12:
		at := unix.Timespec{Sec: m.Int64N(1<<33) - 1<<30, Nsec: m.Int64N(1e9)}
		_ = unix.UtimesNanoAt(unix.AT_FDCWD, anything, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
	case 13:
		if !isRoot {
			_ = os.RemoveAll(anything)
		}
	default:
		if !isRoot {
			_ = os.Rename(anything, m.fresh())
		}
	}
}

func TestRandomTreesComeBackByteForByte(t *testing.T) {
	for seed := range uint64(20 / stride()) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			b := newBox(t)
			b.Configure(t, "checkpoint_keep: 0")
			m := mutator{rand.New(rand.NewPCG(seed, 17)), []string{b.Workspace(), b.sh("echo ~")}}
			// A hard link is kept within the workspace or the home, which in a container are two mounts.
			b.mountTmpfs(m.roots[1])
			states := map[string]string{}
			var ids []string
			for range 12 {
				for range 5 + m.IntN(25) {
					m.step()
				}
				var id string
				before := b.state()
				if len(ids) == 0 || m.IntN(2) == 0 {
					id = b.create(request{}).ID
				} else {
					target := ids[m.IntN(len(ids))]
					id = b.restore(target).Undo
					sameLines(t, b.state(), states[target])
					check.Equal(t, b.diff(target), "")
				}
				states[id], ids = before, append(ids, id)
				if at := m.IntN(4 * len(ids)); at < len(ids) {
					b.delete(ids[at])
					ids = append(ids[:at], ids[at+1:]...)
				}
			}
			for _, id := range ids {
				b.restore(id)
				sameLines(t, b.state(), states[id])
			}
		})
	}
}
