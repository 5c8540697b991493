package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/exitcode"
	"hermes-supervisor/internal/text/parse"
)

func svc(args []string) error {
	options, rest, err := parseOptions(args, "abqhkti12pcyroduDUOQxs:w:T:")
	if err != nil || len(rest) == 0 {
		return errUsage
	}
	var orders []option
	var until string
	var limit time.Duration
	for _, o := range options {
		switch o.letter {
		case 'w':
			if until = o.value; len(until) != 1 || !strings.ContainsAny(until, "uUdDrR") {
				return errUsage
			}
		case 'T':
			if limit, err = o.millis(); err != nil {
				return err
			}
		case 'x':
			return exitcode.Errorf(codeUsage, "-x is not supported: there is no s6-supervise to end; remove the folder's entry and run s6-svscanctl -an")
		default:
			orders = append(orders, o)
		}
	}
	ctx := context.Background()
	before, err := find(ctx, rest[0])
	if _, missing := os.Stat(rest[0]); errors.Is(err, errUnsupervised) && missing == nil && until == "" {
		return exitcode.Errorf(codeUsage, "unable to control %s: %w", rest[0], err)
	}
	for service := before; err == nil && len(orders) > 0; orders = orders[1:] {
		service, err = order(ctx, service, orders[0])
	}
	if err != nil {
		return fmt.Errorf("unable to control %s: %w", rest[0], err)
	}
	if until == "" {
		return nil
	}
	if (until == "U" || until == "R") && !before.ReadyCheck {
		warn("s6-svc", "%s has no notification-fd, so the wait is only for it to be up", rest[0])
		until = strings.ToLower(until)
	}
	return await([]control.Service{before}, until[0], true, limit)
}

// order carries out one letter, and returns the service's status after it.
func order(ctx context.Context, s control.Service, o option) (control.Service, error) {
	do := func(action control.Action) (control.Service, error) {
		after, err := supervisor().Do(ctx, s.Name, action, false)
		if refused(err, control.CodeShuttingDown) && action == control.Stop {
			return s, nil
		}
		return after, err
	}
	switch present := isUp(s) || s.State == "starting"; o.letter {
	case 'u', 'U':
		return do(control.Start)
	case 'd', 'D':
		return do(control.Stop)
	case 'o':
		return do(control.Once)
	case 'O', 'Q':
		if present && s.Wanted == "up" {
			return do(control.Once)
		}
		return do(control.Stop)
	case 'r':
		if !present {
			return s, nil
		} else if !wantsUp(s) {
			return do(control.Stop)
		}
		return do(control.Restart)
	case 't':
		if s.State == "backoff" { // Under s6 it would be up within a second.
			return do(control.Start)
		}
	}
	signals := map[byte]string{
		'a': "ALRM", 'b': "ABRT", 'q': "QUIT", 'h': "HUP", 'k': "KILL", 't': "TERM", 'i': "INT",
		'1': "USR1", '2': "USR2", 'p': "STOP", 'c': "CONT", 'y': "WINCH", 's': o.value,
	}
	if _, err := parse.Signal(signals[o.letter]); err != nil {
		return s, exitcode.With(codeUsage, err)
	}
	if !isUp(s) {
		return s, nil
	}
	var after control.Service
	var err error
	if o.letter == 't' {
		after, err = supervisor().Terminate(ctx, s.Name)
	} else {
		after, err = supervisor().Signal(ctx, s.Name, signals[o.letter])
	}
	if refused(err, control.CodeNotRunning) {
		return s, nil
	}
	return after, err
}
