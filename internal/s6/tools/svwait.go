package tools

import (
	"context"
	"fmt"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/exitcode"
)

// A wait asks often at first, since most changes are quick.
const (
	firstPause = 2 * time.Millisecond
	maxPause   = 100 * time.Millisecond
)

func svwait(args []string) error {
	options, rest, err := parseOptions(args, "uUdDrRaot:")
	if err != nil || len(rest) == 0 {
		return errUsage
	}
	until, every, limit := byte('u'), true, time.Duration(0)
	for _, o := range options {
		switch o.letter {
		case 'a', 'o':
			every = o.letter == 'a'
		case 't':
			if limit, err = o.millis(); err != nil {
				return err
			}
		default:
			until = o.letter
		}
	}
	before := make([]control.Service, len(rest))
	for i, folder := range rest {
		if before[i], err = find(context.Background(), folder); err != nil {
			return fmt.Errorf("unable to wait for %s: %w", folder, err)
		}
	}
	return await(before, until, every, limit)
}

// await waits until every service, or one, has reached what a letter of s6-svwait stands for.
func await(pending []control.Service, until byte, every bool, limit time.Duration) error {
	began, failures := time.Now(), 0
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		var waiting []control.Service
		for _, before := range pending {
			now, err := supervisor().Service(context.Background(), before.Name)
			switch {
			case isGone(err):
				return exitcode.Errorf(codeVanished, "%s is no longer supervised", before.Name)
			case err != nil:
				return err
			case reached(until, before, now) && !every:
				return nil
			case reached(until, before, now):
			case gaveUp(before, now):
				failures++
			default:
				waiting = append(waiting, before)
			}
		}
		switch pending = waiting; {
		case pending == nil && failures > 0:
			return exitcode.Errorf(min(failures, codeTimedOut-1), "%d service(s) failed for good; `hermesctl status` says why", failures)
		case pending == nil:
			return nil
		case limit > 0 && time.Since(began) >= limit:
			return exitcode.Errorf(codeTimedOut, "timed out")
		}
		time.Sleep(pause)
	}
}

// reached compares two statuses, so that it also sees a state that has come and gone between them.
func reached(until byte, before, now control.Service) bool {
	exited := now.LastExit != nil && (before.LastExit == nil || !now.LastExit.At.Equal(before.LastExit.At))
	ready := isUp(now) && isReady(now)
	switch until {
	case 'u':
		return isUp(before) || isUp(now) || exited
	case 'U':
		return (isUp(before) && isReady(before)) || ready
	case 'd':
		return !isUp(before) || !isUp(now) || exited
	case 'D':
		return (!isUp(before) && isReady(before)) || (!isUp(now) && isReady(now)) || (exited && isUp(now))
	case 'r':
		return isUp(now) && (exited || !isUp(before))
	}
	return ready && (exited || !isUp(before))
}

// gaveUp reports whether a service has come to rest for good since the wait began.
func gaveUp(before, now control.Service) bool {
	return (now.State == "failed" || now.State == "done") && !now.Since.Equal(before.Since)
}
