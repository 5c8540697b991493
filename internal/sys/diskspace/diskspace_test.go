package diskspace

import (
	"testing"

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
