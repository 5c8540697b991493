package schedules

import (
	"context"
	"errors"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// clockPoll is how often the clock is taken to have been set, where the kernel does not tell (gVisor).
const clockPoll = time.Minute

// FollowClock calls wasSet whenever the wall clock may have jumped, as it also does when the machine resumes.
// Timers do not notice that: they follow the monotonic clock. It returns when ctx ends.
func FollowClock(ctx context.Context, wasSet func()) {
	for {
		alarm, err := newAlarm(math.MaxInt32 << 1)
		wasSet() // A jump from before the alarm was made does not ring it.
		if err == nil {
			err = await(ctx, alarm)
		}
		if err != nil {
			select {
			case <-time.After(clockPoll):
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// newAlarm returns a timer that the kernel cancels when the clock is set. It rings at a Unix time.
func newAlarm(at int64) (*os.File, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	if err := unix.TimerfdSettime(fd, unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET, &unix.ItimerSpec{Value: unix.Timespec{Sec: at}}, nil); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "alarm"), nil
}

var errRang = errors.New("the clock is past the alarm")

// await returns nil once the alarm is cancelled, and closes it.
func await(ctx context.Context, alarm *os.File) error {
	defer alarm.Close()
	defer context.AfterFunc(ctx, func() { _ = alarm.Close() })()
	switch _, err := alarm.Read(make([]byte, 8)); {
	case errors.Is(err, unix.ECANCELED):
		return nil
	case err == nil:
		return errRang
	default:
		return err
	}
}
