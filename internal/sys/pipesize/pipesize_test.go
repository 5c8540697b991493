package pipesize

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyBulkWidensAPipe(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	pipe := Of(w)
	defer pipe.Close()
	before, _ := unix.FcntlInt(r.Fd(), unix.F_GETPIPE_SZ, 0)
	for _, step := range []struct{ write, size int }{{100, before}, {usual, max(before, wide)}} {
		if _, err := pipe.Write(make([]byte, step.write)); err != nil {
			t.Fatal(err)
		}
		if size, _ := unix.FcntlInt(r.Fd(), unix.F_GETPIPE_SZ, 0); size != step.size {
			t.Errorf("after %d bytes the pipe holds %d, not %d", step.write, size, step.size)
		}
	}
}
