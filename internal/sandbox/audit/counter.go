package audit

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"hermes-supervisor/internal/sys/safefile"
)

// The counter is a file with the number of lost lines that no Lost record tells of yet. It is made
// with the first record and overwritten in place, which works on a full disk.
const (
	counterName  = ".lost"
	counterWidth = 20
)

// updateCounter replaces the count, as one step among all processes.
func updateCounter(dir string, update func(counted int64) int64) error {
	file, err := safefile.Open(filepath.Join(dir, counterName), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	save := func(count int64) error {
		_, err := file.WriteAt(fmt.Appendf(nil, "%*d\n", counterWidth, count), 0)
		return err
	}
	data, _ := io.ReadAll(io.LimitReader(file, counterWidth+1))
	if len(data) == 0 {
		// The room is claimed first, so that an error means that update was not called.
		if err := save(0); err != nil {
			return err
		}
	}
	counted := parseCount(data)
	if count := update(counted); count != counted {
		return save(count)
	}
	return nil
}

// Unrecorded returns how many lines were lost since the last one that could be written.
func Unrecorded(dir string) int64 {
	data, _ := safefile.Read(filepath.Join(dir, counterName))
	return parseCount(data)
}

func parseCount(data []byte) int64 {
	count, _ := strconv.ParseInt(strings.TrimSpace(string(data)), 10, 64)
	return max(count, 0)
}
