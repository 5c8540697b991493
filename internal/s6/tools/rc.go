package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/exitcode"
)

// The exit codes that are s6-rc's own. A change that fails gives 1.
const (
	rcTimedOut = 2
	rcUnknown  = 3
)

func rc(args []string) error {
	options, rest, err := parseOptions(args, "udDapbv:t:l:n:")
	if err != nil || len(rest) == 0 {
		return errUsage
	}
	selection, prune, limit := control.Selection{Names: rest[1:]}, false, time.Duration(0)
	for _, o := range options {
		switch o.letter {
		case 'u', 'd', 'D':
			selection.Down = o.letter != 'u'
		case 'a':
			selection.Active = true
		case 'p':
			prune = true
		case 't':
			if limit, err = o.millis(); err != nil {
				return err
			}
		case 'n':
			return exitcode.Errorf(codeUsage, "-n is not supported; `s6-rc listall` shows what a change would touch")
		}
	}
	ctx, cancel := withLimit(context.Background(), limit)
	defer cancel()
	switch verb := rest[0]; verb {
	case "list", "listall":
		selection.Related = verb == "listall"
		var names []string
		names, err = supervisor().Select(ctx, selection)
		for _, name := range names {
			fmt.Println(name)
		}
	case "start", "stop":
		selection.Down = verb == "stop"
		fallthrough
	case "change":
		if prune {
			err = changeOthers(ctx, selection)
		}
		if err == nil {
			err = supervisor().Change(ctx, selection)
		}
	default:
		return errUsage
	}
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return exitcode.Errorf(rcTimedOut, "timed out")
	case refused(err, control.CodeUnknown):
		return exitcode.With(rcUnknown, err)
	case refused(err, control.CodeFailed):
		return exitcode.With(exitcode.Failed, err)
	}
	return err
}

// changeOthers makes the opposite change to all that a change leaves out.
func changeOthers(ctx context.Context, selection control.Selection) error {
	selection.Related = true
	touched, err := supervisor().Select(ctx, selection)
	if err != nil {
		return err
	}
	every, err := supervisor().Select(ctx, control.Selection{Down: true})
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(every, func(name string) bool { return slices.Contains(touched, name) })
	return supervisor().Change(ctx, control.Selection{Names: others, Down: !selection.Down})
}
