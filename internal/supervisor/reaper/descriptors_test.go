package reaper

import (
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestReservingDescriptorsWidensTheTableAndLeavesNoneOpen(t *testing.T) {
	const count = 1024
	ReserveDescriptors(count)
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(status), "FDSize:")
	if size, _ := strconv.Atoi(strings.Fields(rest)[0]); size < count {
		t.Errorf("the table has room for %d", size)
	}
	if _, err := os.Lstat("/proc/self/fd/" + strconv.Itoa(count-1)); err == nil {
		t.Error("the last descriptor is still open")
	}
}
