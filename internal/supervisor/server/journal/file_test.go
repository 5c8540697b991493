package journal

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"hermes-supervisor/internal/testutil/check"
)

func TestTheLastEventsOutliveARestartAndATornLine(t *testing.T) {
	path, count := filepath.Join(t.TempDir(), "logs", "events.jsonl"), 0
	for _, more := range []int{3, 2 * Size, 1} {
		j := New(zerolog.Nop(), Read(path)...)
		j.Keep(path)
		for range more {
			count++
			j.Reload(strconv.Itoa(count), false)
		}
		j.Close(time.Minute)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		check.Must(t, err)
		_, err = file.WriteString(`{"seq": 1, "ki`)
		check.Must(t, err)
		check.Must(t, file.Close())

		events := Read(path)
		if len(events) != min(count, Size) || events[len(events)-1].Reason != strconv.Itoa(count) {
			t.Fatalf("after %d events, read %d, which end with %+v", count, len(events), events[len(events)-1])
		}
	}
}
