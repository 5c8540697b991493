package schedules

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"hermes-supervisor/internal/testutil/check"
)

// A test must not set the machine's clock, so these are the two other ways for the wait to end.
func TestTheAlarmFollowsTheWallClockAndEndsWithItsContext(t *testing.T) {
	alarm, err := newAlarm(time.Now().Unix() - 1)
	check.Must(t, err)
	if err := await(t.Context(), alarm); !errors.Is(err, errRang) {
		t.Errorf("an alarm for a time that has passed gave %v", err)
	}

	alarm, err = newAlarm(time.Now().Unix() + 1e6)
	check.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := await(ctx, alarm); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a wait whose context has ended gave %v", err)
	}
}
