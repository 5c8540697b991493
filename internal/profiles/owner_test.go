package profiles

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

func TestASecondOwnerIsToldWhoHoldsTheVolume(t *testing.T) {
	v := Volume(t.TempDir())
	if _, held, err := v.Owner(); held || err != nil {
		t.Fatalf("an empty volume: %t, %v", held, err)
	}
	first, err := v.TryOwn()
	check.Must(t, err)
	_, err = v.TryOwn()
	host, _ := os.Hostname()
	if held, ok := errors.AsType[*HeldError](err); !ok || held.Holder.PID != os.Getpid() || !strings.Contains(err.Error(), host) {
		t.Errorf("got %v", err)
	}
	if holder, held, _ := v.Owner(); !held || holder.Host != host {
		t.Errorf("got %+v, %t", holder, held)
	}
	first.Release()
	if _, held, _ := v.Owner(); held {
		t.Error("a released volume is still held")
	}
	second, err := v.TryOwn()
	check.Must(t, err)
	second.Release()
}

func TestDeletingTheLockFileLetsNoSecondOwnerIn(t *testing.T) {
	v := Volume(t.TempDir())
	first, err := v.TryOwn()
	check.Must(t, err)
	defer first.Release()
	check.Must(t, os.Remove(v.ownerFile()))
	if _, err := v.TryOwn(); err == nil {
		t.Error("the volume has two owners")
	}
	if entries, _ := os.ReadDir(string(v)); len(entries) > 0 {
		t.Errorf("the loser wrote %v", entries)
	}
}

func TestAnOwnerOnAnotherMachineIsSeenThroughTheFile(t *testing.T) {
	v := Volume(t.TempDir())
	f := v.openOwnerFile()
	defer release(f)
	check.Must(t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
	if _, err := v.TryOwn(); err == nil {
		t.Error("the volume has two owners")
	}
}

func TestALinkInPlaceOfTheLockFileIsNotFollowed(t *testing.T) {
	v, other := Volume(t.TempDir()), newProfile(t)
	write(t, other, "precious", "kept")
	check.Must(t, os.Symlink(filepath.Join(other.Home, "precious"), v.ownerFile()))
	own, err := v.TryOwn()
	check.Must(t, err)
	defer own.Release()
	if read(t, filepath.Join(other.Home, "precious")) != "kept" || v.readHolder().PID != os.Getpid() {
		t.Error("the link was followed, or not replaced")
	}
}

func TestAskingWhoOwnsTheVolumeDoesNotKeepAnOwnerOut(t *testing.T) {
	v := Volume(t.TempDir())
	asking, err := v.openFolder()
	check.Must(t, err)
	check.Must(t, syscall.Flock(int(asking.Fd()), syscall.LOCK_SH))
	time.AfterFunc(time.Millisecond, func() { release(asking) })
	own, err := v.TryOwn()
	check.Must(t, err)
	own.Release()
}
