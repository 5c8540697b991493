package diskspace

import (
	"testing"
	"time"

	"github.com/docker/go-units"
)

func TestShortage(t *testing.T) {
	type verdict struct{ low, full bool }
	for room, want := range map[Room]verdict{
		{}: {},
		{Bytes: 20 * units.GiB, AllBytes: units.TiB}:                       {},
		{Bytes: 60 * units.MiB, AllBytes: 64 * units.MiB}:                  {},
		{Bytes: 900 * units.MiB, AllBytes: units.TiB}:                      {low: true},
		{Bytes: units.KiB, AllBytes: units.TiB}:                            {low: true, full: true},
		{Bytes: units.GiB, AllBytes: units.GiB, Files: 500, AllFiles: 1e6}: {low: true},
		{Bytes: units.GiB, AllBytes: units.TiB, Files: 0, AllFiles: 1e6}:   {low: true, full: true},
	} {
		if shortage, full := room.Shortage(); (verdict{shortage != "", full}) != want {
			t.Errorf("%+v: got %q and %t, want %+v", room, shortage, full, want)
		}
	}
}

func TestRoomLastsUntilTheNearerShortage(t *testing.T) {
	for room, want := range map[Room]time.Duration{
		{Bytes: 61 * units.GiB, AllBytes: units.TiB}:                                time.Minute,
		{Bytes: 61 * units.GiB, AllBytes: units.TiB, Files: 110_000, AllFiles: 1e6}: 2 * time.Second,
		{Bytes: 60 * units.MiB, AllBytes: 64 * units.MiB}:                           0,
		{Bytes: units.KiB, AllBytes: units.TiB, Files: 1e9, AllFiles: 1e9}:          0,
	} {
		if got := room.Lasts(); got != want {
			t.Errorf("%+v: got %s, want %s", room, got, want)
		}
	}
}
